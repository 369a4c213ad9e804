# @package model
_target_: segprob.reproduction.guided.Ablation
stage: seating
