"""One hardware class's race, worked out afresh from its job rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import TypeVar

from gapfarm.models.entry import Entry
from gapfarm.plurals import count
from gapfarm.store.links import Planned
from gapfarm.store.outcomes import Outcome
from gapfarm.sweep.race import Race
from gapfarm_orchestrator.planning.cases import Case
from gapfarm_orchestrator.racing import policy
from gapfarm_orchestrator.racing.policy import ROUNDS, Round, Showing
from gapfarm_orchestrator.racing.showing import showing

T = TypeVar("T")


@dataclass(frozen=True)
class Heat:
    cases: Sequence[Case]
    hardware: str
    race: Race
    known: Mapping[str, Outcome]
    """What was planned before on this hardware, by slot."""

    def run(self, entries: Sequence[Entry]) -> tuple[list[Planned], list[Entry] | None]:
        """The screening jobs so far, and the finalists once they are known.

        The naive models cost nothing, and the pick's gain is measured from them, so they all stay.
        """
        field = {entry.name: entry for entry in entries}
        naive = {entry.name for entry in entries if entry.family == "naive"}
        screens: list[Planned] = []
        seconds: dict[str, float] = {}
        for number, stage in self._rounds():
            jobs = {name: self._jobs(entry, number, stage) for name, entry in field.items()}
            if not all(self._outcome(job) for own in jobs.values() for job in own):
                return screens + [job for own in jobs.values() for job in own], None
            showings, reasons = self._showings(field, jobs, stage)
            if stage.epochs:  # one epoch is a rough guide, and those over budget should not count
                seconds |= {name: s.time_s for name, s in showings.items() if name not in naive}
            reasons |= policy.dropped(showings, stage, self.race, fmean(seconds.values() or [1]))
            for name, own in jobs.items():
                note = None
                if name in reasons.keys() - naive:
                    when = self._describe(field.pop(name), number, stage)
                    note = f"dropped after {when}: {reasons[name]}"
                screens += [replace(job, note=note) for job in own]
        return screens, list(field.values())

    def _rounds(self) -> Iterator[tuple[int, Round]]:
        """Up to the one that would be the full protocol: whoever comes that far is a finalist."""
        total = len(self.cases)
        sooner = (stage for stage in ROUNDS if stage.epochs < 1 or stage.cases(total) < total)
        return enumerate(sooner, start=1)

    @cached_property
    def _order(self) -> list[Case]:
        """Along diagonals, so that the first few differ in station, scenario and repeat."""
        grid: dict[str, dict[str, list[Case]]] = {}
        for case in self.cases:
            grid.setdefault(case.station, {}).setdefault(case.scenario.label, []).append(case)
        return _diagonals(_diagonals([[*by_scenario.values()] for by_scenario in grid.values()]))

    def _jobs(self, entry: Entry, number: int, stage: Round) -> list[Planned]:
        params = self.cases[0].spec.compact_params(entry)
        if epochs := self._epochs(entry, stage):
            params["epochs"] = epochs[0]
        jobs = [
            case.model_job("screen", self.hardware, entry, params, trial=number)
            for case in self._order[: stage.cases(len(self.cases))]
        ]
        # With the key in the slot, an edited sweep never reads the outcome of another job.
        return [replace(job, slot=f"{job.slot}{number}/{job.job.key[:16]}") for job in jobs]

    def _outcome(self, job: Planned) -> Outcome | None:
        """None until it has ended."""
        found = self.known.get(job.slot)
        return found if found and found.finished else None

    def _showings(
        self, field: Mapping[str, Entry], jobs: Mapping[str, list[Planned]], stage: Round
    ) -> tuple[dict[str, Showing], dict[str, str]]:
        """How each model did in a round that has ended, or else why it did not."""
        runs = {
            name: [
                (job.station, run) for job in own if (run := self.known[job.slot]).state == "done"
            ]
            for name, own in jobs.items()
        }
        # A case that every model failed, as when its gaps could not be drawn, counts against none.
        fair = {
            (job.station, job.scenario, job.repeat)
            for own in jobs.values()
            for job in own
            if self.known[job.slot].state == "done"
        }
        failed = {name: "a job failed" for name, own in runs.items() if len(own) < len(fair)}
        showings = {}
        for name, entry in field.items():
            if fair and name not in failed:
                had, full = self._epochs(entry, stage) or (1, 1)
                [first] = self._jobs(entry, 1, ROUNDS[0])
                before, now = self.known[first.slot].mae, self.known[jobs[name][0].slot].mae
                gain = 1 - now / before if before and now is not None else 0.0
                showings[name] = showing(runs[name], had / full, gain)
        return showings, failed

    def _epochs(self, entry: Entry, stage: Round) -> tuple[int, int] | None:
        """In this round, and in full."""
        full = self.cases[0].spec.compact_params(entry).get("epochs")
        return None if full is None else (max(1, round(full * stage.epochs)), full)

    def _describe(self, entry: Entry, number: int, stage: Round) -> str:
        epochs = self._epochs(entry, stage)
        trained = f", {epochs[0]} of {epochs[1]} epochs" if epochs else ""
        return f"round {number} ({count(stage.cases(len(self.cases)), 'case')}{trained})"


def _diagonals(rows: Sequence[Sequence[T]]) -> list[T]:
    """Every item of rows of one length: an item of each row in turn, each a column further on."""
    width = len(rows[0])
    return [row[(start + down) % width] for start in range(width) for down, row in enumerate(rows)]
