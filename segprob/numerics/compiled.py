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


def inlined(function: Callable) -> Any:
    """``compiled``, for a helper of an inner loop that allocates nothing.

    numba would otherwise count references to its arrays, which can take 90% of the time.
    """
    return compiled(function, forceinline=True, fastmath=True, error_model="numpy", _nrt=False)
