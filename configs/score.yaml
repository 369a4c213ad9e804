defaults:
  - base
  - ScoreOptions
  - _self_
