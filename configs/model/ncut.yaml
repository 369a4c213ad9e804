_target_: segprob.models.baselines.NormalizedCut
