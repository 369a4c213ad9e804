defaults: [MixtureSettings, _self_]
_target_: segprob.StudentMixture
