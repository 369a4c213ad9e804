_target_: segprob.models.layered.LayeredModel
affinity: guided
