"""The errors that users can mend, and the limits that inputs must keep."""

from collections.abc import Iterable, Sequence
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


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    return InputError(f"unknown {kind} '{name}'; choose from {', '.join(valid)}")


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
            "if they lie along another axis, set channel_axis="
        )
    if height * width * channels > MAX_VALUES:
        raise InputError(
            f"{height}×{width}×{channels} values is past the limit of {MAX_VALUES:,}; "
            "crop or reduce the image"
        )


def one_line(error: BaseException) -> str:
    """An exception as users see it."""
    text = printable(" ".join(str(error).split()))
    return text if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {text}"


def printable(text: object) -> str:
    """Text in which the bytes of a file name that is not UTF-8 appear as escapes."""
    return str(text).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
