_target_: segprob.models.mixture.StudentMixture
