_target_: segprob.features.color.Rgb
