"""What a run needs of the device that it computes on. Only a job's subprocess calls these."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import c_double

from gapfarm_worker.isolation.memory import MIB, resident_mb

_REPORT_PERIOD_S = 0.1


class Cpu:
    def limit(self, limit_mb: float) -> None:
        """The fork server watches resident memory."""

    def reporting(self, gpu_mb: c_double) -> AbstractContextManager[None]:
        return nullcontext()

    def finish(self) -> None:
        """Nothing runs on after a call returns."""

    def forget_peak(self) -> None:
        """It has no memory of its own."""

    def peak_mb(self) -> float | None:
        return None


class Cuda:
    def limit(self, limit_mb: float) -> None:
        """Refuse what does not fit beside the resident memory: on a Jetson they are the same."""
        import torch

        total_mb = torch.cuda.get_device_properties(0).total_memory / MIB
        spare_mb = max(0.0, limit_mb - resident_mb())
        torch.cuda.set_per_process_memory_fraction(min(1.0, spare_mb / total_mb))

    @contextmanager
    def reporting(self, gpu_mb: c_double) -> Iterator[None]:
        """Keep the fork server told of the GPU's memory, since resident memory may grow too."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(_REPORT_PERIOD_S):
                gpu_mb.value = self.peak_mb()

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def finish(self) -> None:
        import torch

        torch.cuda.synchronize()

    def forget_peak(self) -> None:
        import torch

        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def peak_mb(self) -> float:
        import torch

        return torch.cuda.max_memory_reserved() / MIB


DEVICES: dict[str, Cpu | Cuda] = {"cpu": Cpu(), "cuda": Cuda()}
