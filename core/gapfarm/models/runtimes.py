"""What a fork server imports once, so that no job pays for it."""

from importlib import import_module

from gapfarm.errors import InputError, unknown

_NUMPY = ("gapfarm.models.catalogue", "numpy.random")
# The first optimiser imports torch._dynamo, which takes longer than many fits.
_TORCH = (*_NUMPY, "torch", "torch._dynamo")
_PYPOTS = (
    "gapfarm.models.pypots.naive",
    "gapfarm.models.pypots.quirks",
    "gapfarm.models.pypots.trmf",
    *_TORCH,
)
_MODULES = {"numpy": _NUMPY, "torch": _TORCH, "pypots": _PYPOTS}


def preload(runtime: str) -> None:
    """Import what the models of a runtime need, without building one or touching CUDA."""
    if runtime not in _MODULES:
        raise InputError(unknown("runtime", runtime, _MODULES))
    for module in _MODULES[runtime]:
        import_module(module)
