defaults:
  - base
  - model: guided
  - _self_

out: null            # Output folder; null makes a new one under outputs/
mask: null           # These five are each a file, or a folder matched by name: where to segment,
scribbles: null      # a number for each known segment and 0 elsewhere,
prior: null          # (K, H, W) starting probabilities,
contours: null       # boundary strengths for the layered models,
start: null          # and an earlier result.npz to begin from
warm_start: false    # Begin each image from the result of the one before
alternatives: true   # Store the other scales too
mat: false           # Also write result.mat
overwrite: false     # Replace results of other settings in out
seed: 0
device: null         # cpu, cuda or cuda:N; null takes CUDA if there is one
threads: null        # CPU threads; null takes this job's share
workers: null        # Threads that read and write beside the model; null uses them on a GPU
log_images: 3        # Images shown in TensorBoard
shard: 0             # This job takes every shards-th image, from this one
shards: 1
