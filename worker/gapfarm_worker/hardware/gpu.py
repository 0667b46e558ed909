"""Finding the GPU that jobs will use, and proving that it works."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from gapfarm.errors import FarmError
from gapfarm_worker.hardware import identity
from gapfarm_worker.isolation.child import JobContext
from gapfarm_worker.isolation.job_process import JobFailed, always
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.isolation.memory import MIB, default_limit_mb, resident_mb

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
    required = device == DeviceChoice.CUDA or identity.is_jetson(sysfs)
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
        problem = f"torch {identity.versions().get('torch')} finds no CUDA device"
    source = "NVIDIA's torch for this JetPack" if identity.is_jetson(sysfs) else "a CUDA torch"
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
