_target_: segprob.models.baselines.MeanShift
