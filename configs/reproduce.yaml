defaults:
  - base
  - ReproduceOptions
  - _self_
