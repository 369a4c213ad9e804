"""Learning the shipped weights from human segmentations."""
