"""How a sweep's unfinished jobs fall to each hardware class, and how long they take there."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from gapfarm.durations import HOUR_S, format_duration
from gapfarm.states import UNFINISHED
from gapfarm.store import workers
from gapfarm.store.history import Pace, pace
from gapfarm.store.progress import Tally
from gapfarm.store.sweeps import helpers_of
from gapfarm.store.tables import ANY_HARDWARE, SweepRow


@dataclass(frozen=True)
class Estimate:
    """The time that a sweep needs on one hardware class, be it the sweep's own or a helper."""

    hardware: str
    worker_s: float
    """Of one worker's time, were it to run one job at a time."""
    padding_s: float
    """The part of that in which short calls are repeated for the meter."""
    elapsed_s: float
    """With the work shared among the live workers and their slots."""
    learnt: bool
    """Whether it rests on the class's finished jobs, and not on the catalogue's guesses alone."""
    live_workers: int
    slots: int

    def __str__(self) -> str:
        line = f"About {self.worker_s / HOUR_S:.2g} worker-hours ({format_duration(self.worker_s)})"
        if self.learnt:
            line += f" at the pace of {self.hardware}"
        else:
            line += f" for {self.hardware}" if self.live_workers else ""
            line += " on one CPU core, by the catalogue"
        if self.padding_s:
            line += f", of which {format_duration(self.padding_s)} is padding for the meter"
        if self.elapsed_s < self.worker_s:
            on = [f"{self.live_workers} workers"] if self.live_workers > 1 else []
            on += [f"{self.slots} slots"] if self.slots > self.live_workers else []
            line += f"; {format_duration(self.elapsed_s)} on {' with '.join(on)}"
        return f"{line}."


def estimates(connection: Connection, sweep: SweepRow, tallies: Sequence[Tally]) -> list[Estimate]:
    """Live helpers take the accuracy-only jobs, in proportion to their slots."""
    live = [worker for worker in workers.live_workers(connection) if not worker.draining]
    counts, slots = Counter(worker.hardware for worker in live), Counter[str]()
    for worker in live:
        slots[worker.hardware] += worker.slots
    helping = {name: slots[name] for name in helpers_of(connection, sweep.id) if slots[name]}
    sensors = workers.classes_with_sensor(connection)
    stored = {tally.model for tally in tallies if tally.kind == "fit"}
    left = [each for each in tallies if each.state in UNFINISHED and each.hardware != ANY_HARDWARE]

    found = []
    for name in dict.fromkeys([*sweep.hardware, *helping]):
        learnt = pace(connection, name)
        measured = [each for each in left if each.measured and each.hardware == name]
        call_s = workers.padding_s(connection, name) if name in sensors else 0
        padding_s = sum(_padding_s(each, learnt, stored, call_s) for each in measured)
        measured_s = _seconds(measured, learnt) + padding_s
        others = [each for each in left if not each.measured and (helping or each.hardware == name)]
        share = helping.get(name, 0) / sum(helping.values()) if helping else 1
        others_s = _seconds(others, learnt) * share
        found.append(
            Estimate(
                hardware=name,
                worker_s=measured_s + others_s,
                padding_s=padding_s,
                elapsed_s=measured_s / max(counts[name], 1) + others_s / max(slots[name], 1),
                learnt=learnt.overall is not None,
                live_workers=counts[name],
                slots=slots[name],
            )
        )
    return found


def _seconds(tallies: Sequence[Tally], learnt: Pace) -> float:
    return sum(max(learnt.seconds(each.model, each.work) - each.spent_s, 0) for each in tallies)


def _padding_s(tally: Tally, learnt: Pace, stored: Collection[str | None], call_s: float) -> float:
    """Few imputes are long enough to go unpadded. A stored model is loaded, and not fitted."""
    fits = tally.kind == "fit" or tally.model not in stored
    short_fit = fits and learnt.seconds(tally.model, tally.work / tally.count) < call_s
    return tally.count * call_s * (2 if short_fit else 1)
