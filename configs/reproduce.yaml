defaults:
  - base
  - _self_

out: null            # Output folder; null makes a new one under outputs/
data:
  root: null         # Holds images/ and groundTruth/
  split: val         # null for a folder without splits
  limit: null        # Only the first N images
parts: [mixture, layered, guided]
labelme: null        # A LabelMe folder, for the poster's last two columns
store: null          # Per-image records; null is OUT/store, or outputs/benchmark without out=
seed: 0
device: null         # cpu, cuda or cuda:N; null takes CUDA if there is one
threads: null        # CPU threads; null takes this job's share
