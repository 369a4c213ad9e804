defaults: [LayeredSettings, _self_]
_target_: segprob.LayeredModel
affinity: distance
rank: 64
