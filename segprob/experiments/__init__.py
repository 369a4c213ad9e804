"""Whole jobs: folders of images, benchmarks and their reports."""
