"""One hardware class's race, worked out afresh from its job rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import TypeVar

from gapfarm.models.entry import Entry
from gapfarm.states import JobState
from gapfarm.store.links import PlannedJob
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm.wording import count
from gapfarm_orchestrator.planning.cases import CasePlan
from gapfarm_orchestrator.planning.racing import policy
from gapfarm_orchestrator.planning.racing.policy import FINAL, ROUNDS, Round, RoundScore

T = TypeVar("T")


@dataclass(frozen=True)
class _Course:
    """How far the rounds get on the outcomes so far."""

    screens: list[PlannedJob]
    finalists: list[Entry] | None = None
    misleading: frozenset[str] = frozenset()
    """Models that set the pace, and have since failed or broken a budget."""


@dataclass(frozen=True)
class RacePlanner:
    cases: Sequence[CasePlan]
    hardware: str
    race: Race
    known: Mapping[str, JobSummary]
    """What was planned before on this hardware, by slot."""

    def run(self, entries: Sequence[Entry]) -> tuple[list[PlannedJob], list[Entry] | None]:
        """The screening jobs so far, and the finalists once they are known.

        If a model sets the pace and then fails or breaks a budget, the race is judged again
        without its pace, which brings back the rivals that it took out.
        """
        screens: dict[str, PlannedJob] = {}
        barred: set[str] = set()
        while (course := self._course(entries, barred)).misleading:
            screens |= {job.slot: replace(job, note=None) for job in course.screens}
            barred |= course.misleading
        screens |= {job.slot: job for job in course.screens}
        return list(screens.values()), course.finalists

    def _course(self, entries: Sequence[Entry], barred: set[str]) -> _Course:
        """The naive models cost nothing, and gains are measured from them, so they all stay."""
        field = {entry.name: entry for entry in entries}
        naive = {entry.name for entry in entries if entry.family == "naive"}
        screens: list[PlannedJob] = []
        seconds: dict[str, float] = {}
        pace_setters: set[str | None] = set()
        for number, stage in self._rounds():
            jobs = {name: self._jobs(entry, number, stage) for name, entry in field.items()}
            every_job = [job for own in jobs.values() for job in own]
            if not all(job.slot in self.known and self.known[job.slot].ended for job in every_job):
                return _Course(screens + every_job)
            scores, reasons = self._scores(field, jobs, stage)
            if stage.epochs:  # one epoch is a rough guide, and those over budget should not count
                seconds |= {name: s.time_s for name, s in scores.items() if name not in naive}
            average_s = fmean(seconds.values() or [1])
            result = policy.judge_round(scores, stage, self.race, average_s, barred)
            unfit = reasons.keys() | (scores.keys() - result.fitting)
            if misleading := unfit & pace_setters:
                return _Course(screens + every_job, misleading=frozenset(misleading))
            pace_setters.add(result.pace_setter)
            reasons |= result.dropped
            for name, own in jobs.items():
                note = None
                if name in reasons.keys() - naive:
                    when = self._describe(field.pop(name), number, stage)
                    note = f"dropped after {when}: {reasons[name]}"
                screens += [replace(job, note=note) for job in own]
        return _Course(screens, list(field.values()))

    def _rounds(self) -> Iterator[tuple[int, Round]]:
        """A model that has run every case in full is never dropped for its score."""
        total = len(self.cases)
        partial = [stage for stage in ROUNDS if stage.epochs < 1 or stage.cases(total) < total]
        return enumerate([*partial, FINAL], start=1)

    @cached_property
    def _order(self) -> list[CasePlan]:
        """Along diagonals, so that the first few differ in station, scenario and repeat."""
        grid: dict[str, dict[str, list[CasePlan]]] = {}
        for case in self.cases:
            grid.setdefault(case.station, {}).setdefault(case.scenario.label, []).append(case)
        return _diagonals(_diagonals([[*by_scenario.values()] for by_scenario in grid.values()]))

    def _jobs(self, entry: Entry, number: int, stage: Round) -> list[PlannedJob]:
        params = self.cases[0].spec.compact_params(entry)
        if epochs := self._epochs(entry, stage):
            params["epochs"] = epochs[0]
        jobs = [
            case.model_job("screen", self.hardware, entry, params, trial=number)
            for case in self._order[: stage.cases(len(self.cases))]
        ]
        # With the key in the slot, an edited sweep never reads the outcome of another job.
        return [replace(job, slot=f"{job.slot}{number}/{job.job.key[:16]}") for job in jobs]

    def _scores(
        self, field: Mapping[str, Entry], jobs: Mapping[str, list[PlannedJob]], stage: Round
    ) -> tuple[dict[str, RoundScore], dict[str, str]]:
        """How each model did in a round that has ended, or else why it did not."""
        runs = {}
        for name, own in jobs.items():
            ended = [(job.station, self.known[job.slot]) for job in own]
            runs[name] = [(station, run) for station, run in ended if run.state == JobState.DONE]
        # A case that no model could run, as when its gaps could not be drawn, counts against none.
        fair = {
            (job.station, job.scenario, job.repeat)
            for own in jobs.values()
            for job in own
            if self.known[job.slot].ran
        }
        failed = {name: "a job failed" for name, own in runs.items() if len(own) < len(fair)}
        scores = {}
        for name, entry in field.items():
            if fair and name not in failed:
                had, full = self._epochs(entry, stage) or (1, 1)
                [first] = self._jobs(entry, 1, ROUNDS[0])
                before, now = self.known[first.slot].mae, self.known[jobs[name][0].slot].mae
                gain = 1 - now / before if before and now is not None else 0.0
                scores[name] = RoundScore.of(runs[name], trained=had / full, gain=gain)
        return scores, failed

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
