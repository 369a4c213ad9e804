"""Probabilistic image segmentation: segments, and how sure to be of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segprob.api import evaluate, segment, segment_many
    from segprob.errors import InputError
    from segprob.evaluation.judgements import score_pairs
    from segprob.mixture.sample import sample_image
    from segprob.models.base import Model, settings
    from segprob.models.guided import GuidedModel
    from segprob.models.layered import LayeredModel
    from segprob.models.mixture import StudentMixture
    from segprob.segmentation import Segmentation
    from segprob.storage import load

__version__ = "0.1.0"

# Names load on first use, so that the command line can answer before torch is imported.
_HOMES = {
    "GuidedModel": "models.guided",
    "InputError": "errors",
    "LayeredModel": "models.layered",
    "Model": "models.base",
    "Segmentation": "segmentation",
    "StudentMixture": "models.mixture",
    "evaluate": "api",
    "load": "storage",
    "sample_image": "mixture.sample",
    "score_pairs": "evaluation.judgements",
    "segment": "api",
    "segment_many": "api",
    "settings": "models.base",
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
    "sample_image",
    "score_pairs",
    "segment",
    "segment_many",
    "settings",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segprob' has no attribute '{name}'")
    return getattr(import_module(f"segprob.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
