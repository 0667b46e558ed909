"""The libraries that each kind of model needs: NumPy alone, torch, PyPOTS or Chronos.

Such a set is a runtime. A worker imports each once, in a fork server, and forks its jobs from
there, so that no job pays for the import.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec

from gapfarm.errors import FarmError, InputError, unknown
from gapfarm.wording import install_advice

_NUMPY = ("gapfarm.models.catalogue", "numpy.random")
# The first optimiser imports torch._dynamo, which takes longer than many fits.
_TORCH = (*_NUMPY, "torch._dynamo")
_PYPOTS = (*_TORCH, "gapfarm.models.pypots.classical", "gapfarm.models.pypots.network")
_CHRONOS = (*_TORCH, "gapfarm.models.chronos.model")
_MODULES = {"numpy": _NUMPY, "torch": _TORCH, "pypots": _PYPOTS, "chronos": _CHRONOS}
# No model uses these, but PyPOTS's own libraries import them wherever they are installed.
_STRAYS = ("accelerate", "tensorflow", "torchvision")


def preload(runtime: str) -> None:
    """Import what the models of a runtime need, without building one or touching CUDA."""
    if runtime not in _MODULES:
        raise InputError(unknown("runtime", runtime, _MODULES))
    gpus = nullcontext() if runtime == "numpy" else _gpus_uncounted()
    with needs_worker_extra(), _strays_hidden(), gpus:
        for module in _MODULES[runtime]:
            import_module(module)


def has_worker_extra() -> bool:
    return find_spec("pypots") is not None


@contextmanager
def needs_worker_extra() -> Iterator[None]:
    """Turn a failed import of torch or PyPOTS into advice."""
    try:
        yield
    except (ImportError, OSError, RuntimeError) as error:
        raise FarmError(_why_import_failed(error)) from error


def _why_import_failed(error: BaseException) -> str:
    """Libraries wrap the errors of their own imports, so this tells of the innermost."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"running this model needs {error.name}: {install_advice('worker')}"
    frames = traceback.extract_tb(error.__traceback__)
    modules = [frame.filename for frame in frames if frame.name == "<module>"]
    culprit = modules[-1] if modules else "a library"
    return f"{culprit} fails to import ({type(error).__name__}: {error})"


@contextmanager
def _strays_hidden() -> Iterator[None]:
    """A broken one would stop every network, and a sound one would count as each job's memory."""
    hidden = [name for name in _STRAYS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None stops an import.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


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
