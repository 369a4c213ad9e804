defaults:
  - base
  - TrainOptions
  - model: guided
  - _self_
