defaults: [LayeredSettings, _self_]
_target_: segprob.LayeredModel
affinity: poster
# Where superpixels do not follow contours, a higher rank is what lets borders bend.
rank: 64
