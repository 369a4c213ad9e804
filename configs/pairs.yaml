defaults:
  - base
  - _self_

out: null            # Output folder; null makes a new one under outputs/
origin: 0            # The number of the first row and column; 1 for MATLAB
