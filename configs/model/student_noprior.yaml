defaults: [MixtureSettings, _self_]
_target_: segprob.StudentMixture
spatial_prior: false
