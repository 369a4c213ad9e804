"""Choosing a device, and computing on it without disturbing the caller's torch settings."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any

import torch

from segprob.errors import InputError

CPU = torch.device("cpu")


def choose_device(device: str | torch.device | None) -> torch.device:
    """CUDA if there is one, unless ``device`` says otherwise."""
    if device is None:
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device '{device}'; choose cpu, cuda or cuda:N")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device '{device}' is not available; use device=cpu")
    return chosen


@contextmanager
def full_precision() -> Iterator[None]:
    """Plain float32 without gradients, whatever TF32, autocast or defaults the caller set.

    Mahalanobis distances and the prior's variance are differences of large terms, which TF32's
    ten bits cannot hold.
    """
    with (
        _plain_globals,
        nullcontext() if torch.get_default_device() == CPU else CPU,
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


class _PlainGlobals:
    """These settings belong to the process: the first thread in saves them, the last restores."""

    def __init__(self) -> None:
        backends: Any = torch.backends
        self.switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
        self.lock, self.users = Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.saved = torch.get_default_dtype(), [s.fp32_precision for s in self.switches]
                self._set(torch.float32, ["ieee"] * len(self.switches))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(*self.saved)

    def _set(self, dtype: torch.dtype, precisions: list[str]) -> None:
        torch.set_default_dtype(dtype)
        for switch, precision in zip(self.switches, precisions, strict=True):
            switch.fp32_precision = precision


_plain_globals = _PlainGlobals()
