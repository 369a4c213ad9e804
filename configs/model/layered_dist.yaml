_target_: segprob.models.layered.LayeredModel
affinity: distance
# Without contours, a higher rank is what lets borders bend.
rank: 64
