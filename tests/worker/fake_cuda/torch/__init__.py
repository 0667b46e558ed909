"""Stands in for torch on a GPU. FAKE_GPU says whether its memory is "in RSS", "apart" from it,
or whether the GPU is "absent" or "broken"."""

import os
from types import SimpleNamespace

import numpy as np

_KIND = os.environ["FAKE_GPU"]
_reserved = []


class Tensor(np.ndarray):
    def element_size(self):
        return self.itemsize


def ones(*shape, device):
    assert device == "cuda"
    if _KIND == "broken":
        raise RuntimeError("no kernel image is available for execution on the device")
    array = np.broadcast_to(np.float32(1), shape)
    _reserved.append(array.nbytes)
    return (array.copy() if _KIND == "in RSS" else array).view(Tensor)


def _nothing(*_):
    pass


manual_seed = set_num_threads = _nothing
version = SimpleNamespace(cuda="12.6")
cuda = SimpleNamespace(
    is_available=lambda: _KIND != "absent",
    device_count=lambda: int(_KIND != "absent"),
    get_device_properties=lambda _: SimpleNamespace(name="Orin", total_memory=8 * 2**30),
    max_memory_reserved=lambda: sum(_reserved),
    reset_peak_memory_stats=_reserved.clear,
    set_per_process_memory_fraction=_nothing,
    synchronize=_nothing,
    empty_cache=_nothing,
)
