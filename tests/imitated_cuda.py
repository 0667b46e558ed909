"""A second device that calls itself "cuda", computes on the CPU, and enforces CUDA's placement.

A tensor is on it if its storage is marked, so views and parameters follow their data. Every call
from Python is checked. What autograd does within a backward pass is not, and nor is any kernel.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)

_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_NEED_THE_HOST = {"numpy", "__array__"}
_MAY_CROSS = {
    *("copy_", "data", "expand_as", "reshape_as", "view_as", "new_tensor"),
    "_has_compatible_shallow_copy_type",
}
"""These take tensors of two devices, and answer on that of the first."""
_MOVES = {"to", "cpu", "cuda", "type", "type_as"}
_MARKED = {}
"""The storages on it, by address. A weak reference keeps an address from being used again."""


class ImitatedCuda(TorchFunctionMode):
    def __init__(self, broken=()):
        """Calls on the device whose names contain any word of `broken` raise."""
        super().__init__()
        self.broken = broken
        self.called = set()
        self.reserved_bytes = 0
        """Of the tensors that were made on it or moved to it. None is ever freed."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("__get__", "__set__"):
            name = getattr(function.__self__, "__name__", name)
            if name in _PROPERTIES and _on_device(args[0]):
                return _PROPERTIES[name]
        if name in _MOVES:
            return self._move(name, *args, **kwargs)
        given = list(_tensors((*args, *kwargs.values())))
        there = [_on_device(tensor) for tensor in given]
        if any(there):
            _check_placement(name, args, given, there)
        wanted = there[0] if name in _MAY_CROSS else any(there)
        if kwargs.get("device") is not None and name != "_parse_to":
            wanted, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
            if name in ("as_tensor", "asarray"):  # These would share their argument's memory.
                return self._placed(function(*args, **kwargs), wanted)
        if wanted:
            self.called.add(name)
            if any(word in name for word in self.broken):
                raise RuntimeError(f"CUDA error: no kernel image is available for {name}")
        answer = function(*args, **kwargs)
        for tensor in _tensors([answer]) if wanted else ():
            _mark(tensor)
            self.reserved_bytes += 0 if given else tensor.numel() * tensor.element_size()
        return answer

    def _move(self, name, tensor, *args, **kwargs):
        wanted = _on_device(tensor)
        if name in ("cpu", "cuda"):
            return self._placed(tensor, name == "cuda")
        if name == "type":  # A class such as torch.FloatTensor names the CPU.
            if not args:
                return tensor.type()
            return self._placed(tensor.type(*args), wanted and isinstance(args[0], torch.dtype))
        dtype = None
        for each in (*args, *kwargs.values()):
            if isinstance(each, torch.Tensor):
                wanted, dtype = _on_device(each), each.dtype
            elif isinstance(each, str | torch.device):
                wanted = torch.device(each).type == "cuda"
            elif isinstance(each, torch.dtype):
                dtype = each
        return self._placed(tensor.to(dtype or tensor.dtype), wanted)

    def _placed(self, tensor, on_device):
        if _on_device(tensor) != on_device:
            tensor = tensor.clone()
            if on_device:
                _mark(tensor)
                self.reserved_bytes += tensor.numel() * tensor.element_size()
        return tensor


def _check_placement(name, args, given, there):
    if name in _NEED_THE_HOST:
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name in ("__getitem__", "__setitem__"):
        indices = list(_tensors(args[1:2]))
        if not there[0] and any(_on_device(index) and index.dim() for index in indices):
            raise RuntimeError("indices should be on the CPU or on the indexed tensor's device")
        # Indices may stay on the CPU, and assigning to a plain slice is a copy.
        given = [args[0], *_tensors(args[2:])] if indices and there[0] else []
        there = [_on_device(tensor) for tensor in given]
    # A CPU tensor without dimensions counts as a number.
    strays = [tensor for tensor, on in zip(given, there, strict=True) if not on and tensor.dim()]
    if strays and name not in _MAY_CROSS:
        raise RuntimeError(f"Expected all tensors of {name} to be on the same device")


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _mark(tensor):
    storage = _storage(tensor)
    _MARKED[storage._cdata] = StorageWeakRef(storage)


def _on_device(tensor):
    return _storage(tensor)._cdata in _MARKED


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _through_the_mode(method):
    def call(tensor, *args):
        if has_torch_function((tensor,)):
            return handle_torch_function(method, (tensor,), tensor, *args)
        return method(tensor, *args)

    return call


@contextmanager
def imitated_cuda(broken=()):
    device = ImitatedCuda(broken)
    properties = SimpleNamespace(name="Orin", total_memory=8 * 2**30)
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_device_properties": lambda _: properties,
        "max_memory_reserved": lambda: device.reserved_bytes,
        "reset_peak_memory_stats": lambda: setattr(device, "reserved_bytes", 0),
        "set_per_process_memory_fraction": lambda _: None,
        "synchronize": lambda: None,
        "is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **answers))
        stack.enter_context(patch.object(torch.version, "cuda", "12.6"))
        stack.enter_context(patch.object(torch.backends.cudnn, "is_acceptable", lambda _: False))
        stack.enter_context(device)
        if not torch.zeros(1).cuda()[torch.tensor([0])].is_cuda:  # Older torch skips the mode here.
            for name in ("__getitem__", "__setitem__"):
                method = _through_the_mode(getattr(torch.Tensor, name))
                stack.enter_context(patch.object(torch.Tensor, name, method))
        yield device
