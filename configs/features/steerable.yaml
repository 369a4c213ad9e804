_target_: segprob.features.steerable.Steerable
