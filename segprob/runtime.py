"""Choosing a device, and computing on it without disturbing the caller's torch settings."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    """Plain float32 without gradients, whatever TF32, autocast or default dtype the caller set.

    Mahalanobis distances and the prior's variance are differences of large terms, which TF32's
    ten bits cannot hold.
    """
    backends = torch.backends
    switches = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)  # type: ignore[attr-defined]
    before, dtype = [switch.fp32_precision for switch in switches], torch.get_default_dtype()
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        torch.set_default_dtype(torch.float32)
        with (
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
        for switch, value in zip(switches, before, strict=True):
            switch.fp32_precision = value
