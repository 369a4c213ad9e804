defaults:
  - base
  - _self_

out: null            # Output folder; null makes a new one under outputs/
kind: auto           # Whether plain images are labels or boundaries
thresholds: 99       # Levels for ucm2 and soft boundary maps
ignore: null         # A ground-truth label to leave out of the scores
