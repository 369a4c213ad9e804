defaults: [GuidedSettings, _self_]
_target_: segprob.GuidedModel
large: true
