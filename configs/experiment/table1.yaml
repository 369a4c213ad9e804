# @package _global_
# Table 1 of Vacher, Mamassian and Coen-Cagli. Its figures are the ois rows.
samples: 0
model:
  n_segments: [2, 3, 4, 5, 6, 7, 8, 9]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: student,student_noprior,gaussian,gaussian_noprior
