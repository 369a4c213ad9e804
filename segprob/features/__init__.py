"""Maps of features for each pixel, which the mixtures and the layered models share."""
