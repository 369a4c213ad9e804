"""Synthetic images whose true segmentation is known."""
