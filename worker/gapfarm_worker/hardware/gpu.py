"""Finding the GPU that jobs will use, and proving that it works."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from gapfarm.errors import FarmError
from gapfarm.models import catalogue
from gapfarm.models.entry import Operation
from gapfarm_worker.hardware import board
from gapfarm_worker.isolation.child import JobContext
from gapfarm_worker.isolation.kernel import MIB, default_limit_mb, resident_mb
from gapfarm_worker.isolation.launcher import ForkServer, JobFailed, always

_DRIVERS = ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")  # These are Linux's, a Jetson's and WSL's.
_PROBE_S = 300
_PROBE_MB = 256


class DeviceChoice(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str | None
    cuda: str
    in_rss: bool
    """Whether resident memory counts the GPU's, which depends on the host's driver."""


def find_gpu(sysfs: Path, device: DeviceChoice, torch_server: ForkServer) -> Gpu | None:
    """A machine with no driver is spared the import of torch."""
    required = device == DeviceChoice.CUDA or board.is_jetson(sysfs)
    has_driver = any(Path(node).exists() for node in _DRIVERS)
    if device == DeviceChoice.CPU or not (required or has_driver):
        return None
    try:
        gpu: Gpu | None = torch_server.run(
            _probe, timeout_s=_PROBE_S, limit_mb=default_limit_mb(), keep_going=always
        ).value
    except JobFailed as failure:
        problem = f"CUDA does not work ({failure})"
    else:
        if gpu or not required:
            return gpu
        problem = f"torch {board.versions().get('torch')} finds no CUDA device"
    source = "NVIDIA's torch for this JetPack" if board.is_jetson(sysfs) else "a CUDA torch"
    raise FarmError(
        f"{problem}. Install {source} and give this user access to the GPU, "
        "or set GAPFARM_DEVICE=cpu (a worker's --device cpu) to benchmark on the CPU"
    )


def _probe(_: JobContext) -> Gpu | None:
    """This runs in a subprocess. It computes too, since a wheel may lack this chip's kernels."""
    import torch

    if not torch.cuda.is_available():
        return None
    square = torch.ones(8, 8, device="cuda")
    if (square @ square).sum().item() != 8**3:
        raise RuntimeError("the GPU multiplied two matrices wrongly")
    before_mb = resident_mb()
    block = torch.ones(_PROBE_MB * MIB // square.element_size(), device="cuda")
    torch.cuda.synchronize()
    in_rss = resident_mb() - before_mb > _PROBE_MB / 2
    del block
    properties = torch.cuda.get_device_properties(0)
    uuid = str(properties.uuid) if hasattr(properties, "uuid") else None  # torch 2.2 has none.
    return Gpu(name=properties.name, uuid=uuid, cuda=torch.version.cuda, in_rss=in_rss)


# Proofs of what the models ask of a GPU. Only a job's subprocess runs them.
#
# Each operation has a library of its own (cuBLAS, cuDNN, cuFFT, cuSOLVER), which torch loads when
# it is first needed. So a build that multiplies matrices may still be unable to do any of the
# others.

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


def prove_on_gpu(operation: Operation) -> None:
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
