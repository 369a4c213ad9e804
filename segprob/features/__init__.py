"""From a picture to the cues that the models share."""
