defaults: [LayeredSettings, _self_]
_target_: segprob.LayeredModel
affinity: heuristic
rank: 64
