_target_: segprob.features.color.Lab
