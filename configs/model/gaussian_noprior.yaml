defaults: [MixtureSettings, _self_]
_target_: segprob.StudentMixture
family: gaussian
spatial_prior: false
