_target_: segprob.features.color.Raw
