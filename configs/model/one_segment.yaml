_target_: segprob.baselines.model.OneSegment
