"""The search for one model's parameters in a pool of cases, worked out afresh from its job rows.

Every trial runs in a first round, briefly and on a few validation masks. Those that are not pruned
run in full on the other masks, and the best there is chosen for all the cases. With
`pool = "none"`, as in the edge paper, there is one case and one round.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, NamedTuple

from gapfarm.jobs import fingerprint
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Params
from gapfarm.models.parameters import points
from gapfarm.store.history import JobSummary
from gapfarm.store.links import PlannedJob
from gapfarm.sweep_spec import Axis, Range, Tune
from gapfarm_mcdm.price import score
from gapfarm_orchestrator.planning.cases import CasePlan, Role
from gapfarm_orchestrator.planning.tuning.sampling import pruned

MAX_MASKS = 12
"""A pool with more cases is judged on the validation masks of its first ones."""
_FIRST_SHARE = 1 / 3
"""The first round has at least this share of the masks, and of the epochs."""
_SMALL_GRID = 2000
_PRUNED = "pruned after the first round"


class Trial(NamedTuple):
    number: int
    params: dict[str, Any]


class Scored(NamedTuple):
    score: float
    """Lower is better, and infinite for a failure."""
    trial: Trial
    by_case: tuple[float, ...]
    """The scores of which it is the mean."""

    def clearly_beats(self, other: "Scored") -> bool:
        """By two standard errors of their differences. One case shows no luck, so any lead does."""
        leads = [theirs - own for own, theirs in zip(self.by_case, other.by_case, strict=True)]
        if len(leads) < 2 or not all(map(math.isfinite, leads)):
            return self.score < other.score
        return fmean(leads) > 2 * stdev(leads) / math.sqrt(len(leads))


class Round(NamedTuple):
    cases: Sequence[CasePlan]
    length: dict[str, int]
    """The epochs of its runs, where one run serves several counts. Otherwise it is empty."""


@dataclass(frozen=True)
class Study:
    cases: Sequence[CasePlan]
    hardware: str
    entry: Entry
    tune: Tune
    known: Mapping[str, JobSummary]
    """What was planned before on this hardware, by slot."""
    start: dict[str, Any] | None = None
    """What `start_from` has for these cases."""

    @property
    def concluded(self) -> bool:
        return self.cases[0].slot("tuned", self.entry) in self.known

    def jobs(self, at_once: int) -> list[PlannedJob]:
        """The trials so far, then the checks, and last the tuned jobs, once they are decided."""
        if not self.tune.trials:
            return self._untried()
        first, last = self._rounds
        trials, searching = self._trials(at_once)
        jobs = self._jobs("trial", trials, first.cases)
        if searching or not self._ended(jobs):
            return jobs
        if last != first:
            # The compact configuration always goes on, since it is the one to beat.
            dropped = pruned(tuple(self._first_scores(trials).values())) - {0}
            trials = [Trial(n, params | last.length) for n, params in trials if n not in dropped]
            jobs = [replace(job, note=_PRUNED) if job.trial in dropped else job for job in jobs]
            slots = {job.slot for job in jobs}
            jobs += [
                job for job in self._jobs("trial", trials, last.cases) if job.slot not in slots
            ]
            if not self._ended(jobs):
                return jobs
        return jobs + self._decide(self._scored("trial", trials, last.cases))

    def _decide(self, scored: Sequence[Scored]) -> list[PlannedJob]:
        luck = self._within_luck(scored)
        clear = [each for each in scored if each not in luck]
        least, best, _ = min(
            clear, key=lambda each: (each.score, each.trial.params != self._compact)
        )
        if math.isinf(least):
            return self._compact_stays("no trial succeeded")
        means = self._means(least, scored)
        if best.params == self._compact:
            return self._compact_stays(f"no trial {'clearly ' if luck else ''}beat it ({means})")
        checks = []
        if self.tune.check:
            pair, cases = [Trial(0, self._compact), best], self._rounds[-1].cases
            checks = self._jobs("check", pair, cases)
            if not self._ended(checks):
                return checks
            compact, challenger = self._scored("check", pair, cases)
            if challenger.score >= compact.score:
                lost = f"{challenger.score:#.4g} against {compact.score:#.4g}"
                reason = f"trial {best.number} lost on the second mask ({lost})"
                return checks + self._compact_stays(reason)
        note = f"trial {best.number} was best ({means})"
        return checks + self._tuned(best.params, trial=best.number, note=note)

    def _means(self, least: float, scored: Sequence[Scored]) -> str:
        """The figures that decided the search, for the note on its choice."""
        measure = "MAE" if self.tune.objective == "error" else "score by the price rule"
        words = f"mean {measure} {least:#.4g} in validation"
        for value, trial, _ in scored:
            if trial.params == self._compact and least < value < math.inf:
                return f"{words}, against {value:#.4g} for the compact configuration"
        return words

    def _within_luck(self, scored: Sequence[Scored]) -> list[Scored]:
        """Those that are ahead of the compact configuration by no more than luck would explain.

        Gaps like the test's are often a few long ones, on which some trial leads by chance.
        """
        compact = next((each for each in scored if each.trial.params == self._compact), None)
        if compact is None or self.tune.gaps != "test":
            return []
        return [e for e in scored if e.score < compact.score and not e.clearly_beats(compact)]

    def _trials(self, at_once: int) -> tuple[list[Trial], bool]:
        """The first round's trials, and whether more are to come."""
        first = self._rounds[0]
        trials: list[Trial] = []
        running, spent_s = 0, 0.0
        for number in range(self.tune.trials):
            if runs := self._runs("trial", Trial(number, first.length), first.cases):
                trials.append(Trial(number, runs[0].params))
                running += not all(run.ended for run in runs)
                spent_s += sum(max(run.spent_s, run.time_s or 0) for run in runs)  # stored fits too
                continue
            if self.tune.budget is not None and spent_s >= self.tune.budget:
                break
            if self.tune.adaptive and running >= at_once:
                return trials, True
            if (params := self._next(trials)) is None:
                break
            trials.append(Trial(number, params))
            running += 1
        return trials, False

    def _next(self, earlier: Sequence[Trial]) -> dict[str, Any] | None:
        length = self._rounds[0].length
        space = {key: axis for key, axis in self._space.items() if key not in length}
        taken = [trial.params for trial in earlier]

        def params_at(point: Params) -> dict[str, Any]:
            return {**self._compact, **point, **length}

        def acceptable(point: Params) -> bool:
            return params_at(point) not in taken and not self.entry.invalid(params_at(point))

        for point in self._set_points():
            if acceptable(point):
                return params_at(point)
        if _is_exhausted(space, acceptable):
            return None  # Otherwise every step would draw thousands of points to find that out.
        from gapfarm_orchestrator.planning.tuning.sampling import (  # Optuna is slow to import
            Tried,
            propose,
        )

        scores = self._first_scores(earlier)
        drawn = propose(
            space,
            [Tried(params, scores.get(number)) for number, params in earlier],
            acceptable,
            seed=int(fingerprint(self.cases[0].seed, self.entry.name, len(earlier))[:8], 16),
            learn=self.tune.sampler == "tpe",
        )
        return None if drawn is None else params_at(drawn)

    def _set_points(self) -> Iterator[dict[str, Any]]:
        """What is tried before anything is drawn."""
        yield self._compact
        if self.start is not None:
            yield self.start
        for changes in self.entry.promising if self.tune.pooled else ():
            yield {k: value for k, value in changes.items() if value in self._space.get(k, ())}

    def _first_scores(self, trials: Sequence[Trial]) -> dict[int, float]:
        """By number, the best score of each trial that has ended its first round."""
        best: dict[int, float] = {}
        for value, (number, _), _ in self._scored("trial", trials, self._rounds[0].cases):
            best[number] = min(value, best.get(number, math.inf))
        return best

    def _scored(
        self, role: Role, trials: Sequence[Trial], cases: Sequence[CasePlan]
    ) -> list[Scored]:
        """The mean score of each trial that has ended, and of each of its checkpoints.

        A case in which every trial failed counts against none.
        """
        table = []
        for trial in trials:
            runs = self._runs(role, trial, cases)
            if runs and all(run.ended for run in runs):
                for epochs in self._checkpoints(role, trial):
                    shorter = Trial(trial.number, trial.params | {"epochs": epochs})
                    table.append(
                        (shorter, [run.mae_by_epochs.get(epochs, math.inf) for run in runs])
                    )
                table.append((trial, list(map(self._score, runs))))
        fair = [n for n in range(len(cases)) if any(row[n] < math.inf for _, row in table)]
        rows = [(trial, tuple(row[n] for n in fair)) for trial, row in table]
        return [Scored(fmean(row or [math.inf]), trial, row) for trial, row in rows]

    def _score(self, run: JobSummary) -> float:
        if run.mae is None or self.tune.objective == "error":
            return math.inf if run.mae is None else run.mae
        return (
            math.inf if run.time_s is None else float(score(run.mae, run.time_s, self.tune.price))
        )

    def _runs(self, role: Role, trial: Trial, cases: Sequence[CasePlan]) -> list[JobSummary]:
        """The trial's job in each case, or none until they are all planned."""
        slots = [case.slot(role, self.entry, self._part(trial)) for case in cases]
        runs = [self.known[slot] for slot in slots if slot in self.known]
        return runs if len(runs) == len(slots) else []

    def _ended(self, jobs: Sequence[PlannedJob]) -> bool:
        return all(job.slot in self.known and self.known[job.slot].ended for job in jobs)

    def _part(self, trial: Trial) -> str:
        length = f"/{trial.params['epochs']}" if self._epochs else ""
        return f"{self._identity}/{trial.number}{length}"

    def _checkpoints(self, role: Role, trial: Trial) -> tuple[int, ...]:
        return tuple(n for n in self._epochs if role == "trial" and n < trial.params["epochs"])

    def _jobs(
        self, role: Role, trials: Sequence[Trial], cases: Sequence[CasePlan]
    ) -> list[PlannedJob]:
        return [
            case.model_job(
                role,
                self.hardware,
                self.entry,
                trial.params,
                part=self._part(trial),
                trial=trial.number,
                checkpoints=self._checkpoints(role, trial),
            )
            for trial in trials
            for case in cases
        ]

    def _tuned(
        self, params: dict[str, Any], trial: int | None = None, note: str | None = None
    ) -> list[PlannedJob]:
        return [
            case.model_job("tuned", self.hardware, self.entry, params, trial=trial, note=note)
            for case in self.cases
        ]

    def _compact_stays(self, reason: str) -> list[PlannedJob]:
        return self._tuned(self._compact, trial=0, note=f"compact configuration: {reason}")

    def _untried(self) -> list[PlannedJob]:
        if self.start is None:
            return self._compact_stays(f"{self.tune.start_from} has nothing for this case")
        return self._tuned(self.start, note=f"from {self.tune.start_from}")

    @cached_property
    def _rounds(self) -> tuple[Round, Round]:
        """The first and the last, which are the same where pruning would save nothing."""
        cases = self.cases[:MAX_MASKS]
        few = math.ceil(_FIRST_SHARE * len(cases))
        if not self._epochs:
            return Round(cases[:few], {}), Round(cases, {})
        full = self._epochs[-1]
        brief = next(epochs for epochs in self._epochs if epochs >= _FIRST_SHARE * full)
        later = cases if brief == full else cases[few:] or cases
        return Round(cases[:few], {"epochs": brief}), Round(later, {"epochs": full})

    @cached_property
    def _epochs(self) -> tuple[int, ...]:
        """The counts that one run serves, in order. With none, epochs are an axis like any other.

        A checkpoint has no time of its own to be priced by, and a stored fit has no checkpoints.
        """
        axis, tune = self._space.get("epochs"), self.tune
        whole_runs = tune.objective == "price" or self.cases[0].spec.fit
        if whole_runs or not (tune.pooled and self.entry.checkpoints and isinstance(axis, tuple)):
            return ()
        counts = {*axis, self._compact["epochs"], (self.start or self._compact)["epochs"]}
        return tuple(sorted(epochs for epochs in counts if epochs >= 1))

    @cached_property
    def _compact(self) -> dict[str, Any]:
        return self.cases[0].spec.compact_params(self.entry)

    @cached_property
    def _space(self) -> dict[str, Axis]:
        return self.cases[0].spec.search_space(self.entry)

    @cached_property
    def _identity(self) -> str:
        """Changes with whatever makes earlier trials those of another search."""
        keys = [
            case.model_job("trial", self.hardware, self.entry, self._compact).job.key
            for case in self.cases[:MAX_MASKS]
        ]
        space = {key: repr(axis) for key, axis in self._space.items()}
        aimed = self.tune.sampler == "tpe" or self.tune.objective == "price"
        aim = (self.tune.objective, self.tune.price) if aimed else None
        return fingerprint(*keys, space, self.start, aim)[:16]


def _is_exhausted(space: Mapping[str, Axis], acceptable: Callable[[Params], bool]) -> bool:
    grid = {key: axis for key, axis in space.items() if not isinstance(axis, Range)}
    small = len(grid) == len(space) and math.prod(map(len, grid.values())) <= _SMALL_GRID
    return small and not any(map(acceptable, points(grid)))
