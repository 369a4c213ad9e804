# @package _global_
# Table 1 of Vacher, Mamassian and Coen-Cagli. Its figures are the ois rows.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: student,student_noprior,gaussian,gaussian_noprior
