defaults: [ReferenceSettings, _self_]
_target_: segprob.baselines.model.Reference
source: gpb
