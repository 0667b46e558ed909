"""A workstation GPU's own meter. It sees nothing of the processor or the memory."""

import time
from typing import Any

import pynvml

_STALE_S = 1.0
_UNKNOWN_LIMIT_W = 1000


class Nvml:
    """Reads the energy counter, which misses nothing, and else (before Volta) the power."""

    label = "NVML, GPU only"
    lag_s = 0.05  # A reading is the mean since the counter's last step, about 0.1 s before.
    period_s = 0.0

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        try:
            limit_w = pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000
        except pynvml.NVMLError:
            limit_w = _UNKNOWN_LIMIT_W
        self.range_w = (0.5, 2.0 * limit_w)  # A GPU overshoots its limit for moments.
        self._last_step: tuple[float, int] | None = None
        self._last_seen: tuple[float, int] | None = None

    @classmethod
    def find(cls, uuid: str | None) -> "Nvml | None":
        """NVML and CUDA number GPUs differently, so only a lone GPU can be found without its id."""
        try:
            pynvml.nvmlInit()
            if uuid is not None:
                return cls(pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}"))
            if pynvml.nvmlDeviceGetCount() == 1:
                return cls(pynvml.nvmlDeviceGetHandleByIndex(0))
        except pynvml.NVMLError:
            pass
        return None

    def read_w(self) -> float | None:
        try:
            try:
                return self._rate_w(pynvml.nvmlDeviceGetTotalEnergyConsumption(self._handle))
            except pynvml.NVMLError_NotSupported:
                return pynvml.nvmlDeviceGetPowerUsage(self._handle) / 1000
        except pynvml.NVMLError:
            return None

    def latest_w(self) -> None:
        """Each reading rests on the one before, so a second reader would upset a job's."""

    def _rate_w(self, millijoules: int) -> float | None:
        now = time.monotonic()
        seen, self._last_seen = self._last_seen, (now, millijoules)
        if seen is None or now - seen[0] > _STALE_S or millijoules < seen[1]:
            self._last_step = None  # It was unwatched or reset, so its last step is unknown.
            return None
        if millijoules == seen[1]:
            return None
        step, self._last_step = self._last_step, (now, millijoules)
        return None if step is None else (millijoules - step[1]) / 1000 / (now - step[0])
