defaults:
  - base
  - BenchmarkOptions
  - model: guided
  - _self_
