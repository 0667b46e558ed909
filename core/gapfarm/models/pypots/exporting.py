"""Turns a fitted network into an ONNX graph, so that a bundle can fill without torch."""

import hashlib
import inspect
import io
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.errors import FarmError
from gapfarm.models.pypots.graph import DRAWS, METADATA_KEY, Feeding, Graph, is_fed, open_session
from gapfarm.models.pypots.library import torch
from gapfarm.models.pypots.windows import Blueprint, Predictor, Samples
from gapfarm.models.runtimes import needs_worker_extra
from gapfarm.models.saving import NoGraph

# Fourier transforms as products of real matrices, since ONNX has no complex numbers.

_LONGEST = 2048
"""The matrices grow with the square of a transform's length."""


@dataclass(frozen=True)
class Complex:
    """Two real tensors, with as much of a complex one's behaviour as the networks use."""

    real: Any
    imag: Any

    dtype, device = torch.cfloat, torch.device("cpu")

    @classmethod
    def __torch_function__(cls, *call: Any, **named: Any) -> Any:
        """Having this lets it through torch's checks of arguments, to `FOURIER_REPLACEMENTS`."""
        return NotImplemented

    @property
    def shape(self) -> Any:
        return self.real.shape

    def size(self, *dim: int) -> Any:
        return self.real.size(*dim)

    def permute(self, *dims: int) -> "Complex":
        return Complex(self.real.permute(*dims), self.imag.permute(*dims))

    def to(self, device: Any) -> "Complex":
        return self

    def __getitem__(self, index: Any) -> "Complex":
        return Complex(self.real[index], self.imag[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.real[index], self.imag[index] = value.real, value.imag

    def __mul__(self, other: "Complex") -> "Complex":
        return _product(torch.mul, self, other)


def _product(multiply: Callable[[Any, Any], Any], a: Complex, b: Complex) -> Complex:
    return Complex(
        multiply(a.real, b.real) - multiply(a.imag, b.imag),
        multiply(a.real, b.imag) + multiply(a.imag, b.real),
    )


def _constant(values: Floats) -> Any:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)


def _mapped(x: Any, dim: int, matrix: Floats) -> Any:
    return (x.transpose(dim, -1) @ _constant(matrix)).transpose(dim, -1)


def _identity(length: Any) -> Floats:
    """A linear map's matrix is what it makes of this."""
    if int(length) > _LONGEST:
        raise NoGraph(f"it takes a Fourier transform of over {_LONGEST} steps")
    return np.eye(int(length))


def _forward(transform: Any) -> Callable[..., Complex]:
    def apply(x: Any, n: int | None = None, dim: int = -1, norm: Any = None) -> Complex:
        matrix = transform(_identity(x.shape[dim]), n and int(n), norm=norm)
        return Complex(_mapped(x, dim, matrix.real), _mapped(x, dim, matrix.imag))

    return apply


def _irfft(x: Complex, n: int | None = None, dim: int = -1, norm: Any = None) -> Any:
    unit = _identity(x.shape[dim])
    of_real, of_imag = (np.fft.irfft(each, n and int(n), norm=norm) for each in (unit, 1j * unit))
    return _mapped(x.real, dim, of_real) + _mapped(x.imag, dim, of_imag)


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    if not isinstance(x, Complex):
        return torch.nn.functional.linear(x, weight, bias)
    y, bias = _product(torch.nn.functional.linear, x, _weights(weight)), _weights(bias)
    return Complex(y.real + bias.real, y.imag + bias.imag)


def _einsum(equation: str, *operands: Any) -> Any:
    if isinstance(operands[0], Complex):
        return _product(partial(torch.einsum, equation), operands[0], _weights(operands[1]))
    if equation == "bijd,dd->bijd":  # FreTS's, on which ONNX Runtime fails
        return operands[0] * _constant(operands[1].numpy(force=True).diagonal())
    return torch.einsum(equation, *operands)


def _weights(tensor: Any) -> Complex:
    values = tensor.numpy(force=True)
    return Complex(_constant(values.real), _constant(values.imag))


def _zeros(*size: Any, dtype: Any = None, **named: Any) -> Any:
    if dtype == torch.cfloat:
        return Complex(torch.zeros(*size), torch.zeros(*size))
    return torch.zeros(*size, dtype=dtype, **named)


FOURIER_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    torch.fft.fft: _forward(np.fft.fft),
    torch.fft.rfft: _forward(np.fft.rfft),
    torch.fft.irfft: _irfft,
    torch.conj: lambda x: Complex(x.real, -x.imag),
    torch.einsum: _einsum,
    torch.view_as_complex: lambda x: Complex(x[..., 0], x[..., 1]),
    torch.view_as_real: lambda x: torch.stack([x.real, x.imag], dim=-1),
    torch.nn.functional.linear: _linear,
    torch.zeros: _zeros,
}


# Recording one call of a PyPOTS module as an ONNX graph.
#
# This uses torch's TorchScript exporter, the only one that torch 2.2 and later ones share.

_OPSET = 17
_MOST_OPERATIONS = 30_000
"""In older versions of torch, the time of an export grows with the square of their number."""


class Rewriting(torch.overrides.TorchFunctionMode):
    """While it is entered, what ONNX lacks is done in another way."""

    def __init__(self, draws: Any = None, *, fixed_sizes: bool = True) -> None:
        super().__init__()
        self._draws, self._fixed_sizes = draws, fixed_sizes
        self._replacements: dict[Any, Any] = FOURIER_REPLACEMENTS | {
            torch.diag: _diag,
            torch.randint: self._randint,
            torch.Tensor.__setitem__: _assign,
            torch.Tensor.unfold: _unfold,
        }
        if not fixed_sizes:
            self._replacements[torch.nn.functional.multi_head_attention_forward] = _self_attention
        self.drawn = 0
        self.operations = 0
        self.largest = 1
        """The most numbers in any tensor that was computed."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), named: Any = None
    ) -> Any:
        result = self._replacements.get(function, function)(*args, **(named or {}))
        if self._fixed_sizes and isinstance(result, torch.Size):
            return tuple(map(int, result))  # In a trace they are tensors, each a node of the graph.
        if self._fixed_sizes and function is torch.Tensor.size:
            return int(result)
        if isinstance(result, torch.Tensor) and not torch.jit.is_tracing():
            self.operations += 1
            self.largest = max(self.largest, result.numel())
        return result

    def _randint(self, high: int, size: tuple[int, ...]) -> Any:
        """Informer's sample of its keys becomes an input."""
        first, self.drawn = self.drawn, self.drawn + math.prod(size)
        if self._draws is None:
            return torch.zeros(size, dtype=torch.int64)
        return self._draws[first : self.drawn].reshape(size) % high


def _diag(vector: Any) -> Any:
    return torch.eye(len(vector)) * vector


def _self_attention(x: Any, *arguments: Any, **options: Any) -> tuple[Any, None]:
    """Torch's own freezes the length of its sequence, which in CSAI is the number of windows."""
    _, _, width, heads, weight, bias, *_, out_weight, out_bias = arguments
    linear, columns = torch.nn.functional.linear, int(x.shape[1])
    query, key, value = (
        each.reshape(-1, columns * heads, width // heads).transpose(0, 1)
        for each in linear(x, weight, bias).split(width, dim=-1)
    )
    weights = (query @ key.transpose(1, 2) / math.sqrt(width // heads)).softmax(dim=-1)
    attended = (weights @ value).transpose(0, 1).reshape(-1, columns, width)
    return linear(attended, out_weight, out_bias), None


def _assign(x: Any, index: Any, value: Any) -> None:
    """The exporter fails on Informer's `x[windows, heads, steps, :] = value`."""
    if isinstance(index, tuple) and len(index) == 4 and all(map(torch.is_tensor, index[:3])):
        x.scatter_(2, index[2][..., None].expand_as(value), value)
    else:
        x[index] = value


def _unfold(x: Any, dimension: int, size: int, step: int) -> Any:
    starts = range(0, int(x.shape[dimension]) - size + 1, step)
    patches = [
        x.narrow(dimension, start, size).movedim(dimension % x.dim(), -1) for start in starts
    ]
    return torch.stack(patches, dimension % x.dim())


class Call:
    """A module with what PyPOTS passed to it: nested dictionaries of tensors, and options."""

    def __init__(self, module: Any, inputs: dict[str, Any], options: dict[str, Any]) -> None:
        self._module, self._inputs, self._options = module, inputs, options
        self._fed = {name: value for name, value in _leaves(inputs) if is_fed(name)}

    def rehearse(self) -> Rewriting:
        """Run it untraced, which soon shows most of what cannot be exported."""
        before = torch.get_rng_state()
        with Rewriting() as rewriting:
            self._module(self._inputs, **self._options)
        if not torch.equal(before, torch.get_rng_state()):
            raise NoGraph("it draws random numbers as it fills")
        if rewriting.operations > _MOST_OPERATIONS:
            raise NoGraph(
                f"its window takes {rewriting.operations:,} operations, and a graph may hold "
                f"{_MOST_OPERATIONS:,}; a shorter window takes fewer"
            )
        return rewriting

    def trace(self, draws: int, *, any_batch: bool) -> bytes:
        def forward(_: Any, integers: Any, *tensors: Any) -> Any:
            inputs = _replaced(self._inputs, dict(zip(self._fed, tensors, strict=True)))
            with Rewriting(integers, fixed_sizes=not any_batch):
                estimates = self._module(inputs, **self._options)["imputation"]
            return estimates.mean(dim=1) if estimates.dim() == 4 else estimates  # over samples

        has_choice = "dynamo" in inspect.signature(torch.onnx.export).parameters
        # On a failure, torch would print its whole graph, past any redirection.
        with patch.object(torch._C, "_jit_onnx_log"):
            torch.onnx.export(
                type("Traced", (torch.nn.Module,), {"forward": forward})(),
                (torch.zeros(draws, dtype=torch.int64), *(x.clone() for x in self._fed.values())),
                file := io.BytesIO(),
                input_names=[DRAWS, *self._fed],
                output_names=["imputation"],
                dynamic_axes={name: {0: "windows"} for name in self._fed if any_batch},
                opset_version=_OPSET,
                **({"dynamo": False} if has_choice else {}),
            )
        return file.getvalue()


def _leaves(inputs: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in inputs.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _replaced(inputs: dict[Any, Any], leaves: dict[str, Any], prefix: str = "") -> dict[Any, Any]:
    return {
        key: _replaced(value, leaves, f"{prefix}{key}.")
        if isinstance(value, dict)
        else leaves.get(f"{prefix}{key}", value)
        for key, value in inputs.items()
    }


# Making the graph, and keeping it only if it answers as torch does.
#
# A trace silently freezes whatever a network decides from its data, so the graph is tried on data
# that it was not traced with.

with needs_worker_extra():
    import onnx

TOLERANCE = 1e-4
"""In z-units, and as a share of any estimate larger than one."""
_LARGEST_TENSOR = 2**16
"""A graph takes as many windows at once as keep each of its tensors within so many numbers."""


def export_graph(blueprint: Blueprint, module: Any, predict: Predictor) -> bytes:
    """`predict` is PyPOTS's own way from windows, through `module`, to their estimates."""
    module.requires_grad_(False)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            return _checked_graph(blueprint, module, predict)
    except (NoGraph, FarmError):
        raise
    except Exception as error:  # torch and ONNX Runtime have many kinds
        raise NoGraph("it has an operation that cannot be exported") from error


def _checked_graph(blueprint: Blueprint, module: Any, predict: Predictor) -> bytes:
    rng, batch = np.random.default_rng(0), blueprint.arguments["batch_size"]
    single = _call_of(module, predict, _made_up(blueprint, 1, rng)).rehearse()
    # In some networks a window's fill depends, however slightly, on the others in its batch.
    few = _made_up(blueprint, 3, rng)
    apart = np.array_equal(predict(few[[1, 0]])[0], predict(few[[1, 2]])[0])
    at_once = int(np.clip(_LARGEST_TENSOR // single.largest, 1, batch)) if apart else None
    call = _call_of(module, predict, _made_up(blueprint, at_once or 2, rng))
    traced = call.trace(single.drawn, any_batch=not apart)
    graph = _finished(traced, Feeding(at_once, single.drawn).metadata(blueprint))
    loaded = Graph(graph)
    for samples in (_made_up(blueprint, count, rng) for count in (1, 3, batch + 2)):
        if not _agree(loaded.predict(samples), predict(samples)):
            raise NoGraph("its graph does not give torch's answers on other data")
    return graph


def _agree(found: Samples, expected: Samples) -> bool:
    return found.shape == expected.shape and np.allclose(found, expected, TOLERANCE, TOLERANCE)


def _made_up(blueprint: Blueprint, count: int, rng: np.random.Generator) -> Samples:
    """Noisy waves with scattered gaps and outages. Of several windows, the first lacks a whole
    column and the last ends early."""
    steps, columns = blueprint.arguments["n_steps"], blueprint.arguments["n_features"]
    time = np.linspace(0, 1, steps)[:, None]
    cycles, phase, level, start = rng.random((4, count, 1, columns))
    samples = np.sin(30 * cycles * time + 7 * phase) + 4 * level - 2
    samples += rng.normal(0, 0.3, samples.shape)
    samples[(rng.random(samples.shape) < 0.1) | (np.abs(time - 2 * start) < 0.2)] = np.nan
    if count > 1:
        samples[0, :, 0] = samples[-1, -(steps // 3) :] = np.nan
    return samples.astype(np.float32)


def _call_of(module: Any, predict: Predictor, samples: Samples) -> Call:
    calls = []

    def keep(module: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> None:
        calls.append(Call(module, inputs[0], options))

    with module.register_forward_pre_hook(keep, with_kwargs=True):
        predict(samples)
    return calls[0]


def _finished(traced: bytes, metadata: str) -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "simplified.onnx")
        open_session(traced, simplified_to=str(path))
        model = onnx.load(path)
    # ONNX Runtime lists every set of operators that it knows, which an older one would refuse.
    standard = [each for each in model.opset_import if not each.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
    model.graph.ClearField("value_info")
    _share_constants(model.graph)
    model.metadata_props.add(key=METADATA_KEY, value=metadata)
    return model.SerializeToString()


def _share_constants(graph: Any) -> None:
    """A loop over a window's steps leaves a copy of some weights for each step."""
    firsts: dict[bytes, str] = {}
    names = {}
    for constant in graph.initializer:
        name, constant.name = constant.name, ""
        names[name] = firsts.setdefault(hashlib.sha256(constant.SerializeToString()).digest(), name)
        constant.name = name
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    kept = [constant for constant in graph.initializer if names[constant.name] == constant.name]
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
