defaults: [LayeredSettings, _self_]
_target_: segprob.LayeredModel
affinity: distance
# Without contours, a higher rank is what lets borders bend.
rank: 64
