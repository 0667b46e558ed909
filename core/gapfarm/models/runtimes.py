"""What a fork server imports once, so that no job pays for it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec

from gapfarm.errors import FarmError, InputError, unknown

_NUMPY = ("gapfarm.models.catalogue", "numpy.random")
# The first optimiser imports torch._dynamo, which takes longer than many fits.
_TORCH = (*_NUMPY, "torch._dynamo")
_PYPOTS = (*_TORCH, *(f"gapfarm.models.pypots.{name}" for name in ("naive", "quirks", "trmf")))
_MODULES = {"numpy": _NUMPY, "torch": _TORCH, "pypots": _PYPOTS}


def preload(runtime: str) -> None:
    """Import what the models of a runtime need, without building one or touching CUDA."""
    if runtime not in _MODULES:
        raise InputError(unknown("runtime", runtime, _MODULES))
    with needs_worker_extra(), nullcontext() if runtime == "numpy" else _gpus_uncounted():
        for module in _MODULES[runtime]:
            import_module(module)


def has_worker_extra() -> bool:
    return find_spec("pypots") is not None


@contextmanager
def needs_worker_extra() -> Iterator[None]:
    """Turn a failed import of torch or PyPOTS into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FarmError(
            f'running this model needs {error.name}; install it: pip install "gapfarm[worker]"'
        ) from error


@contextmanager
def _gpus_uncounted() -> Iterator[None]:
    """Older torch._dynamo counts GPUs on import. Without NVML that starts the CUDA driver, which
    no forked child can then use."""
    import torch

    count, torch.cuda.device_count = torch.cuda.device_count, lambda: 0
    try:
        yield
    finally:
        torch.cuda.device_count = count
