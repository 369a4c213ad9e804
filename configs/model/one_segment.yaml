_target_: segprob.models.baselines.OneSegment
