defaults: [MeanShiftSettings, _self_]
_target_: segprob.baselines.model.MeanShift
