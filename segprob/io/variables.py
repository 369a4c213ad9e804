"""The named arrays of ``.mat`` and ``.npz`` files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segprob.errors import InputError


def read_variables(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    from scipy.io import loadmat

    try:
        variables = loadmat(path, spmatrix=False)
    except NotImplementedError as error:
        raise InputError("a MATLAB v7.3 file; save it again with -v7") from error
    return {name: dense(value) for name, value in variables.items() if not name.startswith("__")}


def dense(value: Any) -> np.ndarray:
    """MATLAB's sparse matrices as ordinary arrays."""
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def sole_variable(variables: Mapping[str, Any], names: Sequence[str]) -> tuple[str, np.ndarray]:
    """The first of ``names`` that the file has, or else its only variable, with that name."""
    found = [name for name in names if name in variables]
    if not found and len(variables) != 1:
        raise InputError(f"holds {list(variables)}; keep one, or name one of them from {names}")
    name = (found or list(variables))[0]
    return name, variables[name]
