"""Hydra configs, installed as segprob.configs."""
