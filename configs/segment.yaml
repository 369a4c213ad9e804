defaults:
  - base
  - SegmentOptions
  - model: guided
  - _self_
