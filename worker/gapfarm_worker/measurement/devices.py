"""What a run needs of the device that it computes on. Only a job's subprocess calls these."""

from gapfarm_worker.isolation.memory import MIB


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
