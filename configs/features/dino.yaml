_target_: segprob.features.dino.Dino
