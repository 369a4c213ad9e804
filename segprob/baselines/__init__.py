"""The papers' baselines, as thin calls into libraries."""
