"""What a trial needs of the device that it computes on. Only a job's subprocess calls these."""

from dataclasses import dataclass

from gapfarm_worker.isolation.child import Context
from gapfarm_worker.isolation.memory import MIB, resident_mb

_PROBE_MB = 256


class Cpu:
    def limit(self, limit_mb: float) -> None:
        """The fork server watches resident memory."""

    def finish(self) -> None:
        """Nothing runs on after a call returns."""

    def forget_peak(self) -> None:
        """It has no memory of its own."""

    def peak_mb(self) -> float | None:
        return None


class Cuda:
    def limit(self, limit_mb: float) -> None:
        """A Jetson's GPU takes the board's memory, unseen by a watch on resident memory."""
        import torch

        total_mb = torch.cuda.get_device_properties(0).total_memory / MIB
        torch.cuda.set_per_process_memory_fraction(min(1.0, limit_mb / total_mb))

    def finish(self) -> None:
        import torch

        torch.cuda.synchronize()

    def forget_peak(self) -> None:
        import torch

        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def peak_mb(self) -> float | None:
        import torch

        return torch.cuda.max_memory_reserved() / MIB


DEVICES: dict[str, Cpu | Cuda] = {"cpu": Cpu(), "cuda": Cuda()}


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str | None
    cuda: str
    in_rss: bool
    """Whether resident memory counts the GPU's, which depends on the host's driver."""


def probe(_: Context) -> Gpu | None:
    """None if torch sees no GPU. Computes on it too: a wheel may lack this chip's kernels."""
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
    uuid = str(properties.uuid) if hasattr(properties, "uuid") else None  # not in torch 2.2
    return Gpu(properties.name, uuid, torch.version.cuda, in_rss)
