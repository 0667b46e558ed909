"""Records one call of a PyPOTS module as an ONNX graph.

This uses torch's TorchScript exporter, the only one that torch 2.2 and later ones share.
"""

import inspect
import io
import math
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from gapfarm.models.pypots import fourier
from gapfarm.models.pypots.graph import DRAWS, is_fed
from gapfarm.models.pypots.library import torch
from gapfarm.models.saving import NoGraph

_OPSET = 17
_MOST_OPERATIONS = 30_000
"""In older versions of torch, the time of an export grows with the square of their number."""


class Rewriting(torch.overrides.TorchFunctionMode):
    """While it is entered, what ONNX lacks is done in another way."""

    def __init__(self, draws: Any = None, *, fixed_sizes: bool = True) -> None:
        super().__init__()
        self._draws, self._fixed_sizes = draws, fixed_sizes
        self._replacements: dict[Any, Any] = fourier.REPLACEMENTS | {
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
