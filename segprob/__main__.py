"""``python -m segprob``."""

from segprob.cli.main import script

script()
