# One Slurm array task a job. Set partition, gpus_per_node and so on as hydra.launcher.NAME=VALUE.
defaults:
  - submitit_slurm

cpus_per_task: 4
mem_gb: 8
timeout_min: 60
# A pre-empted or timed-out job is queued again, and goes on from its stored results.
max_num_timeout: 10
