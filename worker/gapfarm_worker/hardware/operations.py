"""Proofs of what the models ask of a GPU. Only a job's subprocess runs them.

Each operation has a library of its own (cuBLAS, cuDNN, cuFFT, cuSOLVER), which torch loads when it
is first needed. So a build that multiplies matrices may still be unable to do any of the others.
"""

from collections.abc import Callable
from typing import Any

from gapfarm.models import catalogue
from gapfarm.models.entry import Operation

_TOLERANCE = 0.02  # Ampere rounds a convolution's inputs to three digits.


def _matrix_product(torch: Any, x: Any) -> Any:
    return x.mT @ x / 16


def _convolution(torch: Any, x: Any) -> Any:
    return torch.nn.Sequential(torch.nn.Conv1d(16, 8, 3), torch.nn.BatchNorm1d(8)).to(x.device)(x)


def _lstm(torch: Any, x: Any) -> Any:
    return torch.nn.LSTM(8, 8).to(x.device)(x)[0]


def _fft(torch: Any, x: Any) -> Any:
    return torch.fft.irfft(torch.fft.rfft(x)[..., :3], n=8)


def _cholesky(torch: Any, x: Any) -> Any:
    factor = torch.linalg.cholesky(x.mT @ x)
    return torch.linalg.solve_triangular(factor, x.mT, upper=False)


def _least_squares(torch: Any, x: Any) -> Any:
    return torch.linalg.lstsq(x, x.flip(1)).solution


_COMPUTATIONS: dict[Operation, Callable[[Any, Any], Any]] = {
    "matrix product": _matrix_product,
    "convolution": _convolution,
    "LSTM": _lstm,
    "FFT": _fft,
    "Cholesky": _cholesky,
    "least squares": _least_squares,
}


def prove(operation: Operation) -> None:
    """Raise unless the GPU's answer and its gradient agree with the CPU's."""
    import torch

    def compute(device: str) -> list[Any]:
        torch.manual_seed(0)
        x = torch.randn(4, 16, 8).to(device).requires_grad_()
        answer = _COMPUTATIONS[operation](torch, x)
        answer.sin().sum().backward()
        return [answer.detach().cpu(), x.grad.cpu()]

    for found, expected in zip(compute("cuda"), compute("cpu"), strict=True):
        if not (found - expected).norm() <= _TOLERANCE * expected.norm():
            raise RuntimeError("the GPU's answer differs from the CPU's")


def ruled_out(operation: Operation) -> str:
    """The models that cannot run without it, for a message."""
    if operation == "matrix product":
        return "every model that uses the GPU"
    entries = catalogue.entries().values()
    return ", ".join(entry.name for entry in entries if operation in entry.needs_of_gpu)
