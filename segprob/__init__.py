"""Probabilistic image segmentation: segments, and how sure to be of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segprob.api import evaluate, score_pairs, segment, segment_many
    from segprob.core.model import Model
    from segprob.core.segmentation import Segmentation, load
    from segprob.errors import InputError
    from segprob.guided.model import GuidedModel
    from segprob.layered.model import LayeredModel
    from segprob.mixture.model import StudentMixture
    from segprob.mixture.sample import sample_image
    from segprob.psychophysics.ranking import rank_models
    from segprob.psychophysics.reconstruction import reconstruct
    from segprob.psychophysics.simulation import simulate
    from segprob.psychophysics.stimuli import make_stimulus
    from segprob.psychophysics.trials import make_trials
    from segprob.schema import settings

__version__ = "0.1.0"

# Names load on first use, so that the command line can answer before torch is imported.
_HOMES = {
    "GuidedModel": "guided.model",
    "InputError": "errors",
    "LayeredModel": "layered.model",
    "Model": "core.model",
    "Segmentation": "core.segmentation",
    "StudentMixture": "mixture.model",
    "evaluate": "api",
    "load": "core.segmentation",
    "make_stimulus": "psychophysics.stimuli",
    "make_trials": "psychophysics.trials",
    "rank_models": "psychophysics.ranking",
    "reconstruct": "psychophysics.reconstruction",
    "sample_image": "mixture.sample",
    "score_pairs": "api",
    "segment": "api",
    "segment_many": "api",
    "settings": "schema",
    "simulate": "psychophysics.simulation",
}
__all__ = [
    "GuidedModel",
    "InputError",
    "LayeredModel",
    "Model",
    "Segmentation",
    "StudentMixture",
    "evaluate",
    "load",
    "make_stimulus",
    "make_trials",
    "rank_models",
    "reconstruct",
    "sample_image",
    "score_pairs",
    "segment",
    "segment_many",
    "settings",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segprob' has no attribute '{name}'")
    return getattr(import_module(f"segprob.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
