_target_: segprob.models.baselines.Reference
source: human
