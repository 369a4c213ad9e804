"""Compiling sequential loops with numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable, **options: Any) -> Any:
    """The function as machine code, which is cached on disk wherever numba finds room to write."""
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # A read-only install and home: each process compiles for itself.
        return numba.njit(function, nogil=True, **options)
