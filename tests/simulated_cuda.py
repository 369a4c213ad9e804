"""A simulated CUDA device: tensors say ``cuda:N``, compute on the CPU, and keep CUDA's rules.

It raises on mixed devices, .numpy(), CPU generators and operators without a CUDA kernel, and counts
operators, host waits and live bytes. CUDA's rounding, speed and gradients are not modelled.
It needs a CUDA build of torch and a process of its own, since its device guard cannot be removed.
"""

import sys
import threading
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
# Operators whose CUDA kernels read a value back before they return.
WAITING = {
    "_local_scalar_dense", "nonzero", "bincount", "_unique2", "unique_dim", "masked_select",
    "equal", "_linalg_eigh", "_linalg_check_errors", "_linalg_svd",
}  # fmt: skip
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
NO_KERNEL = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
}
KEYS = "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"


class Stats:
    def __init__(self):
        self.storages, self.live = set(), 0
        self.reset()

    def reset(self):
        self.launches, self.waits, self.uploads, self.kinds = (Counter() for _ in range(4))
        self.peak = self.base = self.live

    def track(self, tensor):
        storage = tensor.untyped_storage()
        if (key := storage._cdata) not in self.storages:
            self.storages.add(key)
            self.live += storage.nbytes()
            self.peak = max(self.peak, self.live)
            weakref.finalize(storage, self._free, key, storage.nbytes())

    def _free(self, key, size):
        self.storages.discard(key)
        self.live -= size


stats = Stats()


def caller():
    frame = sys._getframe(1)
    while frame and "/segprob/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return f"{frame.f_code.co_filename.split('/segprob/')[-1]}:{frame.f_lineno}" if frame else "?"


class Simulated(torch.Tensor):
    @staticmethod
    def __new__(cls, host, device):
        self = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=device
        )
        self.host = host
        stats.track(host)
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})

    def __tensor_flatten__(self):  # With these two, Module.to swaps parameters in place.
        return ["host"], self.device

    @staticmethod
    def __tensor_unflatten__(inner, device, size, stride):
        return Simulated(inner["host"], device)

    def numpy(self, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def tolist(self):
        return self.cpu().tolist()

    def backward(self):
        """The autograd engine needs a driver, so each leaf gets a small random gradient."""
        nodes, seen = [self.grad_fn], set()
        while nodes:
            if (node := nodes.pop()) is not None and node not in seen:
                seen.add(node)
                nodes += [parent for parent, _ in node.next_functions]
                if hasattr(node, "variable"):
                    node.variable.grad = 1e-3 * torch.randn_like(node.variable)

    def __repr__(self):
        return f"Simulated({self.host!r}, {self.device})"


def dispatch(op, args, kwargs):
    leaves, name = tree_leaves((args, kwargs)), op.overloadpacket.__name__
    ours = [x for x in leaves if isinstance(x, Simulated)]
    asked = kwargs.get("device")
    if not ours and not any(isinstance(x, torch.device) and x.type == "cuda" for x in leaves):
        return op(*args, **kwargs)
    if op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        with Mode():  # Composites arrive whole under inference_mode.
            return op.decompose(*args, **kwargs)
    device = asked or ours[0].device
    device = torch.device("cuda", device.index or 0) if device.type == "cuda" else device
    plain = [x for x in leaves if isinstance(x, torch.Tensor) and not isinstance(x, Simulated)]
    if name in ("_to_copy", "copy_") and (plain or device == CPU):
        down = device == CPU or (name == "copy_" and not isinstance(args[0], Simulated))
        if down or name == "_to_copy" or args[1].ndim:
            (stats.waits if down else stats.uploads)[caller()] += 1
    elif name not in ("_to_copy", "copy_") and not name.endswith("_like"):
        check(op, name, args, leaves, ours, plain)
    host_args, host_kwargs = tree_map(
        lambda x: x.host if isinstance(x, Simulated) else x, (args, dict(kwargs))
    )
    result = op(*host_args, **(host_kwargs | ({"device": CPU} if asked else {})))
    if device == CPU:
        return result
    inputs = {id(x.host): x for x in ours} | {id(x): x for x in plain}

    def wrap(x):
        if not isinstance(x, torch.Tensor):
            return x
        if op.is_view:  # A view is an inference tensor only if its base is.
            with torch.inference_mode(ours[0].is_inference()):
                return Simulated(x, device)
        return inputs[id(x)] if id(x) in inputs else Simulated(x, device)

    result = tree_map(wrap, result)
    if torch.Tag.inplace_view in op.tags:
        return return_and_correct_aliasing(op, args, kwargs, result)
    return result


def check(op, name, args, leaves, ours, plain):
    if name in INDEXING:
        indices = [x for x in args[1] if x is not None]
        if not isinstance(args[0], Simulated):
            raise RuntimeError(f"{op}: indices should be on the CPU, as the indexed tensor is")
        stats.uploads.update(caller() for x in indices if not isinstance(x, Simulated))
        masks = (x for x in indices if isinstance(x, Simulated) and x.dtype == torch.bool)
        stats.waits.update(caller() for _ in masks)
        plain = [x for x in plain if all(x is not index for index in indices)]
    scalars = torch.Tag.pointwise in op.tags or name in INDEXING or "fill" in name
    written = op._schema.is_mutable and any(args[0] is x for x in plain)
    if written or any(x.ndim or not scalars for x in plain) or len({x.device for x in ours}) > 1:
        raise RuntimeError(f"{op}: expected all tensors to be on the same device ({caller()})")
    if any(isinstance(x, torch.Generator) for x in leaves):
        raise RuntimeError(f"{op}: expected a 'cuda' generator but found 'cpu'")
    if not any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in KEYS):
        raise NotImplementedError(f"{op} has no CUDA kernel")
    if name == "bmm" and args[0].shape[2] == 1:  # torch 2.14 compiles these with Triton and gcc.
        stats.kinds["outer bmm", caller()] += 1
    if name in WAITING:
        stats.waits[caller()] += 1
    if not (op.is_view or name in NO_KERNEL or name == "_local_scalar_dense"):
        stats.launches[caller().split(":")[0]] += 1
        stats.kinds[name, str(ours[0].dtype)[6:] if ours else ""] += 1


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})


@contextmanager
def _in_this_thread():
    torch._C._set_only_lift_cpu_tensors(True)
    try:
        with Mode(), torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        torch._C._set_only_lift_cpu_tensors(False)


@contextmanager
def simulated_cuda(count=1, free=16 << 30):
    """Threads started inside get the device too, but none of torch's other thread-local state."""
    run, attend = threading.Thread.run, torch.nn.functional.scaled_dot_product_attention

    def threaded(self):
        with _in_this_thread():
            run(self)

    def attention(q, k, v, **options):  # The real one asks the driver which kernel to use.
        if not isinstance(q, Simulated):
            return attend(q, k, v, **options)
        stats.launches["attention"] += 1
        return Simulated(attend(q.host, k.host, v.host, **options), q.device)

    answers = {
        "_lazy_init": None, "is_available": True, "device_count": count, "current_device": 0,
        "mem_get_info": (free, free), "empty_cache": None, "synchronize": None,
        "is_bf16_supported": True, "is_current_stream_capturing": False,
    }  # fmt: skip
    torch._C._ensureCUDADeviceGuardSet()
    with ExitStack() as stack:
        for name, value in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, lambda *a, v=value, **k: v))
        stack.enter_context(mock.patch.object(threading.Thread, "run", threaded))
        stack.enter_context(
            mock.patch.object(torch.nn.functional, "scaled_dot_product_attention", attention)
        )
        stack.enter_context(
            mock.patch.object(torch.accelerator, "current_accelerator", lambda **k: None)
        )
        stack.callback(torch._C._set_cudnn_enabled, torch._C._get_cudnn_enabled())
        torch._C._set_cudnn_enabled(False)
        stack.enter_context(_in_this_thread())
        stats.reset()
        yield stats
