_target_: segprob.models.baselines.Reference
source: gpb
