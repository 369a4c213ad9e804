# @package _global_
# The table of Ghosh and Sudderth's poster. Its figures are the auto rows' pri and covering.
samples: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: layered_all,layered_dist,layered_heur,felzenszwalb,meanshift,ncut,one_segment
