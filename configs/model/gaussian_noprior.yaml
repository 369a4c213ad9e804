_target_: segprob.models.mixture.StudentMixture
family: gaussian
spatial_prior: false
