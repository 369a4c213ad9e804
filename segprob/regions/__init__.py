"""Superpixels, their graph and their hierarchy."""
