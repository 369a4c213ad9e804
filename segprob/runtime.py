"""Choosing a device, and computing on it without disturbing the caller's torch settings."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from segprob.errors import InputError, SetupError, one_line

CPU = torch.device("cpu")


def choose_device(device: str | torch.device | None) -> torch.device:
    """CUDA if there is one, unless ``device`` says otherwise."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else CPU
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device '{device}'; choose cpu, cuda or cuda:N")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device '{device}' is not available; use device=cpu")
    return chosen if chosen.type == "cpu" else _tried(chosen)


@cache
def _tried(device: torch.device) -> torch.device:
    """A card may be too old or too new for the kernels that this torch was built with."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        raise SetupError(
            f"torch {torch.__version__} cannot compute on {device} ({one_line(error)[:100]}); "
            "install a build for this card from pytorch.org, or use device=cpu"
        ) from error
    return device


def to_host(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The tensors on the CPU. Those of one type travel together, since each transfer is a wait."""
    found = list(tensors)
    for dtype in {tensor.dtype for tensor in tensors if not tensor.is_cpu}:
        places = [n for n, x in enumerate(tensors) if x.dtype == dtype and not x.is_cpu]
        joined = torch.cat([tensors[n].flatten() for n in places]).cpu()
        for n, part in zip(places, joined.split([tensors[n].numel() for n in places]), strict=True):
            found[n] = part.view(tensors[n].shape).clone()
    return found


def on_threads[Outcome](
    work: Callable[[Any], Outcome], items: Iterable, threads: int
) -> Iterator[Outcome]:
    """Each item's outcome, in order. The threads run only a little ahead; 0 uses the caller's."""
    if not threads:
        yield from map(work, items)
        return

    def precisely(item: Any) -> Outcome:
        with full_precision():
            return work(item)

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future] = deque()
        for item in items:
            pending.append(pool.submit(precisely, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def spare_threads(device: torch.device) -> int:
    """How many images the host can work on at once. On a CPU, torch has the cores."""
    return 0 if device.type == "cpu" else min(8, torch.get_num_threads())


@contextmanager
def full_precision() -> Iterator[None]:
    """Plain float32 without gradients, whatever TF32, autocast or defaults the caller set.

    Mahalanobis distances and the prior's variance are differences of large terms, which TF32's
    ten bits cannot hold.
    """
    with (
        _exact_products,
        _float32_default,
        nullcontext() if torch.get_default_device() == CPU else CPU,
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


class _Shared:
    """A change to the process's settings: the first thread in makes it, and the last undoes it."""

    def __init__(self, change: Callable[[], AbstractContextManager]) -> None:
        self.change, self.undo, self.lock, self.users = change, ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.undo.enter_context(self.change())
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    saved = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    yield
    torch.set_default_dtype(saved)


@contextmanager
def _ieee(*switches: Any) -> Iterator[None]:
    """Switches read as their parent does unless they were set, so parents come first.

    One that only followed its parent follows it again afterwards.
    """
    changed = []
    for switch in switches:
        if (before := switch.fp32_precision) != "ieee":
            changed.append((switch, before))
            switch.fp32_precision = "ieee"
    yield
    for switch, before in reversed(changed):
        switch.fp32_precision = "none"
        if switch.fp32_precision != before:
            switch.fp32_precision = before


_backends: Any = torch.backends
# NumPy's and SciPy's threads would fight torch's, and only slow down small products.
one_blas_thread = _Shared(lambda: threadpool_limits(1, "blas"))
_float32_default = _Shared(lambda: _default_dtype(torch.float32))
_exact_products = _Shared(lambda: _ieee(_backends.cuda.matmul, _backends.mkldnn.matmul))
# torch refuses to read cudnn.allow_tf32 within this, so it surrounds only segprob's own layers.
exact_convolutions = _Shared(
    lambda: _ieee(_backends.cudnn, _backends.cudnn.conv, _backends.mkldnn.conv)
)
