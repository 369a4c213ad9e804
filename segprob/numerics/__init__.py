"""Array routines that know nothing of segmentation models."""
