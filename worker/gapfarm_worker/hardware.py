"""What a worker computes on and measures with, and the name of its hardware class."""

import hashlib
import json
import platform
import re
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Literal, TypeAlias

from gapfarm.errors import FarmError
from gapfarm.measurement import HardwareFacts
from gapfarm_worker.board import identity
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.isolation.memory import default_limit_mb
from gapfarm_worker.meters.ina3221 import Ina3221
from gapfarm_worker.meters.meter import Meter, answers
from gapfarm_worker.outcomes import Failure, Returned
from gapfarm_worker.trial.devices import Gpu, probe
from gapfarm_worker.waiting import always

Device: TypeAlias = Literal["auto", "cpu", "cuda"]

_LIBRARIES = ("gapfarm", "numpy", "scipy", "scikit-learn", "torch", "pypots", "pygrinder")
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")  # Linux, Jetson, WSL
_PROBE_S = 300
_FILLER = re.compile(
    r"\((r|tm)\)|@.*|\d+-core|\b(nvidia|jetson|engineering|reference|developer|kit|super"
    r"|geforce|intel|amd|cpu|processor)\b"
)


def class_name(facts: HardwareFacts) -> str:
    """Such as orin-nano-25w-3fa2c1. The words are for people; the digits tell any two apart."""
    gpu = "" if facts.device.lower() in facts.board.lower() else facts.device
    words = [*_words(facts.board)[:3], *_words(gpu)[:3], *_words(facts.power_mode or "")[:3]]
    digest = hashlib.sha256(json.dumps(asdict(facts), sort_keys=True).encode()).hexdigest()
    return "-".join([*words, digest[:6]])


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _FILLER.sub("", text.lower()))


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def find_gpu(sysfs: Path, device: Device, torch_server: ForkServer) -> Gpu | None:
    """The GPU that jobs will use. A machine with no driver is spared the import of torch."""
    required = device == "cuda" or identity.is_jetson(sysfs)
    if device == "cpu" or not (required or any(Path(node).exists() for node in _GPU_DRIVERS)):
        return None
    match torch_server.run(probe, _PROBE_S, default_limit_mb(), always).outcome:
        case Returned(Gpu() as gpu):
            return gpu
        case Failure(message=message):
            problem = f"CUDA does not work ({message})"
        case _ if required:
            problem = f"torch {versions().get('torch')} finds no CUDA device"
        case _:
            return None
    source = "NVIDIA's torch for this JetPack" if identity.is_jetson(sysfs) else "a CUDA torch"
    raise FarmError(
        f"{problem}. Install {source} and give this user access to the GPU, "
        "or pass --device cpu to benchmark on the CPU"
    )


def find_meter(sysfs: Path, gpu: Gpu | None) -> Meter | None:
    meter: Meter | None = Ina3221.find(sysfs)
    if meter is None and gpu is not None and not identity.is_jetson(sysfs):
        from gapfarm_worker.meters.nvml import Nvml

        meter = Nvml.find(gpu.uuid)
    return meter if meter is not None and answers(meter) else None
