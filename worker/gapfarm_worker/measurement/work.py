"""What a job's subprocess performs, and the account that it gives of itself.

There are two kinds of work: a model's fit and impute (`run.py`), and the whole `gapfarm fill`
command (`command.py`). Both are run, watched and judged by the same code, through these types.
Whatever this module imports counts as every job's memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from gapfarm.models.entry import Runtime
from gapfarm_worker.isolation.child import JobContext, ProcessResult
from gapfarm_worker.measurement.contention import CpuUse
from gapfarm_worker.measurement.power import PowerSamples, Span

if TYPE_CHECKING:
    from gapfarm.measurement import Costs


@dataclass(frozen=True)
class Phase:
    """One or more calls of the same thing, one after another, whose power is judged as a whole."""

    span: Span
    calls: int
    call_s: float
    cpu: CpuUse
    parts: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    """Where each call is cut into parts with costs of their own: each part's span in every call."""

    @property
    def shortest_part_s(self) -> float:
        return min(
            (end - start for spans in self.parts.values() for start, end in spans), default=0
        )

    def powers_of_parts_w(self, samples: PowerSamples) -> dict[str, float] | None:
        """Of each part over all calls, since one may be far shorter than the sensor's lag."""
        powers = {}
        for name, spans in self.parts.items():
            if not (known := [w for w in map(samples.mean_w, spans) if w is not None]):
                return None
            powers[name] = sum(known) / len(known)
        return powers


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a piece of work took, before the meter's readings are added."""

    costs: "Costs"
    phases: Mapping[str, Phase]
    """Those that are charged for. Each has its name in `costs`, or else its parts have."""
    swapped_mb: float
    least_ram_mb: float
    """Pages that went to swap may be in `costs` twice. This much it certainly needed."""
    warmed_up: bool = True
    kept_gpu_busy: bool = False
    memory_drop_mb: float | None = None
    traced: tuple[Span, Span] | None = None
    """The fit and the impute, where a power trace is kept."""


class Output(Protocol):
    """What comes back from the subprocess."""

    def usage(self, process: ProcessResult, *, gpu_in_rss: bool) -> Usage: ...


OutputT = TypeVar("OutputT", bound=Output, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Work(ABC, Generic[OutputT]):
    runtime: Runtime
    timeout_s: float
    """This is for one call of each phase. A warm-up and the meter's repeats do not count."""
    limit_mb: float
    padding_s: float
    """A phase shorter than this is repeated for this long."""

    @abstractmethod
    def perform(self, context: JobContext, *, stat_file: Path, gpu_in_rss: bool) -> OutputT:
        """This runs in the subprocess."""
