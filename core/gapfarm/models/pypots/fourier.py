"""Fourier transforms as products of real matrices, since ONNX has no complex numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.pypots.library import torch
from gapfarm.models.saving import NoGraph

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
        """Having this lets it through torch's checks of arguments, to `REPLACEMENTS`."""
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


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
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
