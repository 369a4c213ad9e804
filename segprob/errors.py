"""The errors that users can mend, and the limits that inputs must keep."""

from collections.abc import Sequence
from typing import Any

MAX_PIXELS = 100_000_000
MAX_CHANNELS = 512
MAX_VALUES = 600_000_000
MAX_SEGMENTS = 256
MAX_PROBABILITIES = 2_000_000_000


class InputError(ValueError):
    """A mistake in a file or a setting. Its message is one line: the cause, then the remedy."""

    finished: Sequence[Any] = ()


class SetupError(InputError):
    """Weights or a backbone are missing, so every image would fail alike."""


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Refuse an image from its header alone."""
    if min(height, width, channels) < 1:
        raise InputError(f"the image is empty ({height}×{width}×{channels})")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{height}×{width} pixels is past the limit of {MAX_PIXELS:,}; crop or reduce the image"
        )
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{channels} channels is past the limit of {MAX_CHANNELS}; "
            "arrays are (height, width, channels) and tensors (channels, height, width)"
        )
    if height * width * channels > MAX_VALUES:
        raise InputError(
            f"{height}×{width}×{channels} values is past the limit of {MAX_VALUES:,}; "
            "crop or reduce the image"
        )


def one_line(error: BaseException) -> str:
    """An exception as users see it."""
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {text}"
