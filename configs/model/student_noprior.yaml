_target_: segprob.models.mixture.StudentMixture
spatial_prior: false
