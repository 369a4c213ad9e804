defaults:
  - base
  - SimulateOptions
  - _self_
