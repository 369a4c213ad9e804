# @package _global_
# The guided model, part by part.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ablation/small,ablation/deep,ablation/merges,ablation/pairs,ablation/seating,guided
