defaults:
  - base
  - TrialsOptions
  - _self_
