"""Files in and out: images, hints, annotations, judgements, results and weights, as arrays."""
