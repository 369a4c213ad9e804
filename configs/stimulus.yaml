defaults:
  - base
  - StimulusOptions
  - _self_
