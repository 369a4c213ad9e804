"""Errors that name the file at fault."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image, UnidentifiedImageError

from segprob.errors import MAX_PIXELS, InputError, SetupError, one_line


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """If ``source`` is a file, turn whatever goes wrong with it into one line that names it."""
    if not is_path(source):
        yield
        return
    path = os.fspath(source)
    try:
        yield
    except (SetupError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; check the path") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: not an image that can be read; save it as PNG, TIFF or JPEG"
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: past the limit of {MAX_PIXELS:,} pixels; crop or reduce the image"
        ) from error
    except InputError as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # Each decoder has exception types of its own.
        raise InputError(f"{path}: cannot be read ({one_line(error)}); save it again") from error
