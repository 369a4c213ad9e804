defaults:
  - base
  - model: guided
  - _self_

out: null            # Output folder; null makes a new one under outputs/
data:
  root: null         # Holds images/ and groundTruth/
  split: val         # null for a folder without splits
  limit: null        # Only the first N images
  ignore: null       # A ground-truth label to leave out of the scores
store: null          # Per-image records; null is OUT/store, or outputs/benchmark without out=
seed: 0
device: null         # cpu, cuda or cuda:N; null takes CUDA if there is one
threads: null        # CPU threads; null takes this job's share
workers: null        # Threads that read and write beside the model; null uses them on a GPU
log_images: 3        # Images shown in TensorBoard
shard: 0             # This job takes every shards-th image, from this one
shards: 1
