defaults: [FelzenszwalbSettings, _self_]
_target_: segprob.baselines.model.Felzenszwalb
