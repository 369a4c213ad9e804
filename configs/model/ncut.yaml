defaults: [NormalizedCutSettings, _self_]
_target_: segprob.baselines.model.NormalizedCut
