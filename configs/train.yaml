defaults:
  - base
  - model: guided
  - _self_

out: null            # Output folder; null makes a new one under outputs/
data:
  root: null         # Holds images/ and groundTruth/
  split: train       # null for a folder without splits
  limit: null        # Only the first N images
effort: 1.0          # Scales the number of training steps
seed: 0
device: null         # cpu, cuda or cuda:N; null takes CUDA if there is one
threads: null        # CPU threads; null takes this job's share
