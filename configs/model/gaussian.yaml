_target_: segprob.models.mixture.StudentMixture
family: gaussian
