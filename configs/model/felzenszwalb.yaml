_target_: segprob.models.baselines.Felzenszwalb
