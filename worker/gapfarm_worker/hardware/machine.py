"""What a worker computes on and measures with, and the name of its hardware class."""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from joblib import cpu_count
from sqlalchemy import Connection

from gapfarm.measurement import HardwareFacts
from gapfarm.store import classes
from gapfarm_worker.hardware import board
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.gpu import Gpu
from gapfarm_worker.hardware.meter import Ina3221, find_meter, rails
from gapfarm_worker.isolation.kernel import default_limit_mb

_FILLER = re.compile(
    r"\((r|tm)\)|@.*|\d+-core|\b(nvidia|jetson|engineering|reference|developer|kit|super"
    r"|geforce|intel|amd|cpu|processor)\b"
)
_JOB_MB = 2048
"""PyPOTS, a CUDA context and most networks fit in this."""
_CPU_SLOT_MB = 1024
"""Without a GPU a job adds far less to the machine, since all share one copy of the libraries."""
_NOT_OF_EVERY_MACHINE = ("module", "l4t", "gpu_in_rss")
"""Where these are None they are left out of a class's name, as they were in schema 0001."""


class Machine:
    def __init__(
        self, sysfs: Path, *, threads: int, gpu: Gpu | None, meter: ExternalMeter | None = None
    ) -> None:
        """A `meter` takes the place of any that the machine has built in."""
        self.sysfs = sysfs
        self.threads = threads
        self.gpu = gpu
        self.gpu_in_rss = gpu is not None and gpu.in_rss
        self.meter = meter or find_meter(sysfs, gpu)
        self.host = board.host()
        self.versions = board.versions()
        self.memory_limit_mb = default_limit_mb()
        self.meter_sees_cpu = isinstance(self.meter, Ina3221 | ExternalMeter)
        # Any /proc/stat tells of a job's own cores. Only the board's is sure to cover all of it.
        board_stat = sysfs.parent / "proc/stat"
        self.stat_is_the_boards = board_stat.exists()
        self.stat_file = board_stat if self.stat_is_the_boards else Path("/proc/stat")
        self._model = board.model(sysfs)
        self._module = board.module(sysfs)
        self._l4t = board.l4t(sysfs)

    @property
    def meter_is_down(self) -> bool:
        return isinstance(self.meter, ExternalMeter) and self.meter.latest_w() is None

    def facts(self) -> HardwareFacts:
        """Of these, only the power mode can change while the worker runs."""
        return HardwareFacts(
            board=self._model,
            power_mode=board.power_mode(self.sysfs),
            device=self.gpu.name if self.gpu else "cpu",
            threads=self.threads,
            meter=self.meter.label if self.meter else None,
            torch=self.versions.get("torch"),
            pypots=self.versions.get("pypots"),
            module=self._module,
            l4t=self._l4t,
            gpu_in_rss=self.gpu.in_rss if self.gpu else None,
        )

    def default_slots(self) -> int:
        """As many as the cores and the memory allow, within a container's limits."""
        slot_mb = _JOB_MB if self.gpu else _CPU_SLOT_MB
        return max(1, min(cpu_count() // self.threads, int(self.memory_limit_mb // slot_mb)))

    def share_mb(self, slots: int) -> float:
        """The memory for one job among so many. Whoever asks for more slots knows their jobs."""
        return min(self.memory_limit_mb, max(self.memory_limit_mb / slots, _JOB_MB))

    def class_in(self, farm: Connection) -> str:
        """The name that it derives, unless the farm has known its hardware by an earlier one."""
        facts = self.facts()
        earlier = class_name(facts.in_schema_0001())
        admitted = classes.admits(farm, earlier, facts, self.memory_limit_mb)
        return earlier if admitted else class_name(facts)

    def details(self) -> dict[str, Any]:
        """What each worker records of itself, beside its class."""
        return {
            "l4t": self._l4t,
            "jetpack": board.jetpack(self.sysfs),
            "rails": [rail.label for rail in rails(self.sysfs)],
            "meter_lag_s": self.meter.lag_s if self.meter else None,
            "gpu": asdict(self.gpu) if self.gpu else None,
            "clock_caps_mhz": board.clock_caps_mhz(self.sysfs),
            "memory_limit_mb": self.memory_limit_mb,
        }


def class_name(facts: HardwareFacts) -> str:
    """In orin-nano-25w-3fa2c1, the words are for people, and the digits tell any two apart."""
    gpu = "" if facts.device.lower() in facts.board.lower() else facts.device
    words = [*_words(facts.board)[:3], *_words(gpu)[:3], *_words(facts.power_mode or "")[:3]]
    known = {
        name: value
        for name, value in asdict(facts).items()
        if value is not None or name not in _NOT_OF_EVERY_MACHINE
    }
    digest = hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()
    return "-".join([*words, digest[:6]])


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _FILLER.sub("", text.lower()))
