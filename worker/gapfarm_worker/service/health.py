"""What this worker can run, and whether a failure is its own fault and not the job's."""

import re
import time
from collections.abc import Sequence
from typing import get_args

from gapfarm.jobs import (
    DECLINED,
    SUBMITTED_CODE,
    JobSpec,
    ModelSpec,
    code_requirement,
    model_requirement,
    runtime_requirement,
)
from gapfarm.models import catalogue
from gapfarm.models.entry import LACKS_LIBRARY, Operation, Runtime
from gapfarm.states import Cause
from gapfarm.store.queue import AttemptResult
from gapfarm.wording import storable
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.gpu import ruled_out
from gapfarm_worker.isolation.launcher import JobFailed, KeepGoing

_RUNTIMES: tuple[Runtime, ...] = ("pypots", "torch", "numpy", "chronos")
"""Each imports all that the later ones do, so one that works vouches for those. The last is an
extra, which is taken on trust until one of its jobs fails."""
_FIRST_REST_S, _LONGEST_REST_S = 5.0, 600.0
_SUSPICIOUS = (Cause.ERROR, Cause.CRASH, Cause.LOST)
_OF_THE_MACHINE = re.compile(
    r"^(ModuleNotFoundError|ImportError|FarmError)\b|No usable temporary directory"
    r"|No space left on device|Disk quota exceeded|Read-only file system|Input/output error"
    r"|died of signal 4 "  # A library was built for instructions that this processor lacks.
    f"|{LACKS_LIBRARY}"
)
"""Errors that a model meets on one machine, and need not meet on the next."""


class Health:
    """After a fault the worker declines what it affects for a while, which doubles each time."""

    def __init__(self, runner: JobRunner, *, torch: bool, accept_code: bool = False) -> None:
        self._runner, self.accepts_code = runner, accept_code
        self._runtimes = [each for each in _RUNTIMES if torch or each == "numpy"]
        self._faults: dict[str, str] = {}
        """By the requirement that each rules out."""
        self._gpu_faults: dict[Operation, str] = {}
        self._rest_s = _FIRST_REST_S
        self._faulted_at = -float("inf")

    @property
    def abilities(self) -> list[str]:
        runtimes = [
            each for each in self._runtimes if runtime_requirement(each) not in self._faults
        ]
        models = [
            model_requirement(entry.name, entry.full_revision)
            for entry in catalogue.entries().values()
            if entry.runtime in runtimes
            and not entry.lacks_extra
            and self._gpu_faults.keys().isdisjoint(entry.needs_of_gpu)
        ]
        declared = [*map(runtime_requirement, runtimes), *models]
        if self.accepts_code:
            declared += map(code_requirement, runtimes)
            declared += [
                DECLINED + each for each in self._faults if each.startswith(SUBMITTED_CODE)
            ]
        return [requirement for requirement in declared if requirement not in self._faults]

    @property
    def fault(self) -> str | None:
        faults = dict.fromkeys([*self._faults.values(), *self._gpu_faults.values()])
        return storable("; ".join(faults)) or None

    @property
    def has_rested(self) -> bool:
        return self.fault is not None and time.monotonic() > self._faulted_at + self._rest_s

    def review(self, keep_going: KeepGoing, *, prove: bool) -> None:
        """Forget earlier faults and, with `prove`, look for those of the runtimes and the GPU."""
        # A build of torch lacks an operation for good, so looking again must cost little.
        partly_able = not self._faults and "matrix product" not in self._gpu_faults
        lacking = list(self._gpu_faults) if partly_able else []
        self._faults, self._gpu_faults = {}, {}
        if prove and not lacking:
            self._review_runtimes(keep_going)
        if prove and runtime_requirement("torch") not in self._faults:
            self._prove_gpu(lacking or get_args(Operation), "torch", keep_going)
            self._runner.close_runtime("torch")
        if self.fault:
            self._back_off()

    def own_fault(self, spec: JobSpec, result: AttemptResult, keep_going: KeepGoing) -> str | None:
        """Why this worker is to blame for a failed attempt, if it is."""
        suspicious = result.cause in _SUSPICIOUS
        if suspicious and (fault := self._prove(spec.runtime, keep_going)):
            return self.note(runtime_requirement(spec.runtime), fault)
        # A broken GPU may also hang, refuse memory or give NaN, so any cause will do here.
        needs = spec.entry.needs_of_gpu if result.cause and isinstance(spec, ModelSpec) else ()
        if faults := self._prove_gpu(needs, spec.runtime, keep_going):
            if spec.requirement.startswith(SUBMITTED_CODE):  # No catalogue says what it needs.
                return self.note(spec.requirement, faults[0])
            self._back_off()
            return faults[0]
        if suspicious and _OF_THE_MACHINE.search(result.error or ""):
            if spec.requirement.startswith(SUBMITTED_CODE):  # The error names the file and line.
                return self.note(spec.requirement, str(result.error).removeprefix("FarmError: "))
            return self.note(spec.requirement, f"{spec.requirement} failed: {result.error}")
        return None

    def note(self, requirement: str, fault: str) -> str:
        self._faults[requirement] = fault = fault.partition("\n")[0]
        self._back_off()
        return fault

    def _review_runtimes(self, keep_going: KeepGoing) -> None:
        for runtime in self._runtimes:
            fault = self._prove(runtime, keep_going)
            self._runner.close_runtime(runtime)  # No job may need it for days, and it holds memory.
            if fault is None:
                break
            self._faults[runtime_requirement(runtime)] = fault

    def _prove_gpu(
        self, operations: Sequence[Operation], runtime: Runtime, keep_going: KeepGoing
    ) -> list[str]:
        """Keep the faults that it finds, and return them."""
        found: dict[Operation, str] = {}
        for operation in operations if self._runner.machine.gpu else ():
            try:
                self._runner.prove_operation(operation, runtime, keep_going)
            except (JobFailed, OSError) as error:
                cause = str(error).partition("\n")[0]
                found[operation] = (
                    f"{operation} fails on the GPU ({cause}), ruling out {ruled_out(operation)}"
                )
                if operation == "matrix product":  # Then nothing else is of any use.
                    break
        self._gpu_faults |= found
        return list(found.values())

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
