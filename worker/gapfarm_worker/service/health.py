"""What this worker can run, and whether a failure is its own fault and not the job's."""

import re
import time

from gapfarm.jobs import JobSpec, model_requirement, runtime_requirement
from gapfarm.models import catalogue
from gapfarm.models.entry import Runtime
from gapfarm.states import Cause
from gapfarm.store.queue import AttemptResult
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.child import storable
from gapfarm_worker.isolation.job_process import JobFailed, KeepGoing

_RUNTIMES: tuple[Runtime, ...] = ("pypots", "torch", "numpy")
"""Each imports all that the later ones do, so one that works vouches for those."""
_FIRST_REST_S, _LONGEST_REST_S = 5.0, 600.0
_SUSPICIOUS = (Cause.ERROR, Cause.CRASH, Cause.LOST)
_OF_THE_MACHINE = re.compile(
    r"^(ModuleNotFoundError|ImportError|FarmError)\b|No usable temporary directory"
    r"|No space left on device|Disk quota exceeded|Read-only file system|Input/output error"
)
"""Errors that a model meets on one machine, and need not meet on the next."""


class Health:
    """After a fault the worker declines what it affects for a while, which doubles each time."""

    def __init__(self, runner: JobRunner, *, torch: bool) -> None:
        self._runner = runner
        self._runtimes = [each for each in _RUNTIMES if torch or each == "numpy"]
        self._faults: dict[str, str] = {}
        """By the requirement that each rules out."""
        self._rest_s = _FIRST_REST_S
        self._faulted_at = -float("inf")

    @property
    def abilities(self) -> list[str]:
        runtimes = [
            each for each in self._runtimes if runtime_requirement(each) not in self._faults
        ]
        models = [
            model_requirement(entry.name, entry.revision)
            for entry in catalogue.entries().values()
            if entry.runtime in runtimes
        ]
        declared = [*map(runtime_requirement, runtimes), *models]
        return [requirement for requirement in declared if requirement not in self._faults]

    @property
    def fault(self) -> str | None:
        return storable("; ".join(dict.fromkeys(self._faults.values()))) or None

    @property
    def has_rested(self) -> bool:
        return bool(self._faults) and time.monotonic() > self._faulted_at + self._rest_s

    def review(self, keep_going: KeepGoing, *, prove: bool) -> None:
        """Forget earlier faults and, with `prove`, look for those of the runtimes."""
        self._faults = {}
        for runtime in self._runtimes if prove else ():
            fault = self._prove(runtime, keep_going)
            self._runner.close_runtime(runtime)  # No job may need it for days, and it holds memory.
            if fault is None:
                break
            self._faults[runtime_requirement(runtime)] = fault
        if self._faults:
            self._back_off()

    def own_fault(self, spec: JobSpec, result: AttemptResult, keep_going: KeepGoing) -> str | None:
        """Why this worker is to blame for a failed attempt, if it is."""
        if result.cause not in _SUSPICIOUS:
            return None
        if fault := self._prove(spec.runtime, keep_going):
            return self.note(runtime_requirement(spec.runtime), fault)
        if _OF_THE_MACHINE.search(result.error or ""):
            return self.note(spec.requirement, f"{spec.requirement} failed: {result.error}")
        return None

    def note(self, requirement: str, fault: str) -> str:
        self._faults[requirement] = fault = fault.partition("\n")[0]
        self._back_off()
        return fault

    def _prove(self, runtime: Runtime, keep_going: KeepGoing) -> str | None:
        try:
            self._runner.prove(runtime, keep_going)
        except (JobFailed, OSError) as error:
            return str(error)
        return None

    def _back_off(self) -> None:
        now = time.monotonic()
        long_well = now - self._faulted_at > 2 * _LONGEST_REST_S
        self._rest_s = _FIRST_REST_S if long_well else min(2 * self._rest_s, _LONGEST_REST_S)
        self._faulted_at = now
