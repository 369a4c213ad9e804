defaults:
  - base
  - ReconstructOptions
  - _self_
