_target_: segprob.models.guided.GuidedModel
