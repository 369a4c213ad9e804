defaults:
  - base
  - PairsOptions
  - _self_
