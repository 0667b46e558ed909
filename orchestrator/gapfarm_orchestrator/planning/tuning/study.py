"""The search for one model's parameters in one case, worked out afresh from its job rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gapfarm.jobs import fingerprint, most_chosen
from gapfarm.models.entry import Entry
from gapfarm.store.links import PlannedJob
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Tune
from gapfarm_mcdm.price.rule import score
from gapfarm_orchestrator.planning.cases import CasePlan, Role


@dataclass(frozen=True)
class Study:
    case: CasePlan
    hardware: str
    entry: Entry
    tune: Tune
    known: Mapping[str, JobSummary]
    """What was planned before on this hardware, by slot."""

    @property
    def concluded(self) -> bool:
        return self.case.slot("tuned", self.entry) in self.known

    def jobs(self, at_once: int) -> list[PlannedJob]:
        """The trials so far, then the checks, and last the tuned job, once it is decided."""
        if not self.tune.trials:
            return [self._untried()]
        trials, searching = self._trials(at_once)
        jobs = [self._job("trial", params, number) for number, params in enumerate(trials)]
        scores = [self._score(job) for job in jobs]
        if searching or None in scores:
            return jobs

        best_score, best = min((score, n) for n, score in enumerate(scores) if score is not None)
        if math.isinf(best_score):
            return [*jobs, self._compact_stays("no trial succeeded")]
        if best == 0:
            return [*jobs, self._compact_stays("no trial beat it")]
        if self.tune.check:
            checks = [self._job("check", trials[number], number) for number in (0, best)]
            jobs += checks
            compact, challenger = map(self._score, checks)
            if compact is None or challenger is None:
                return jobs
            if challenger >= compact:
                return [*jobs, self._compact_stays(f"trial {best} lost on the second mask")]
        return [*jobs, self._tuned(trials[best], trial=best)]

    def _trials(self, at_once: int) -> tuple[list[dict[str, Any]], bool]:
        """Each trial's parameters, and whether more are to come."""
        adaptive = self.tune.sampler == "tpe" or self.tune.budget is not None
        trials: list[dict[str, Any]] = []
        running, spent_s = 0, 0.0
        for number in range(self.tune.trials):
            if summary := self._summary(number):
                trials.append(summary.params)
                running += not summary.ended
                spent_s += max(summary.spent_s, summary.time_s or 0)  # a stored fit counts too
                continue
            if self.tune.budget is not None and spent_s >= self.tune.budget:
                break
            if adaptive and running >= at_once:
                return trials, True
            if (params := self._next(trials)) is None:
                break
            trials.append(params)
            running += 1
        return trials, False

    def _next(self, earlier: list[dict[str, Any]]) -> dict[str, Any] | None:
        for params in (self._compact, self._start):
            if params is not None and params not in earlier:
                return params
        from gapfarm_orchestrator.planning.tuning.sampling import (  # Optuna is slow to import
            Tried,
            propose,
        )

        def acceptable(point: dict[str, Any]) -> bool:
            params = self._compact | point
            return params not in earlier and not self.entry.invalid(params)

        history = [
            Tried(params, self._score(self._job("trial", params, number)))
            for number, params in enumerate(earlier)
        ]
        point = propose(
            self.case.spec.search_space(self.entry),
            history,
            acceptable,
            seed=int(fingerprint(self.case.seed, self.entry.name, len(earlier))[:8], 16),
            learn=self.tune.sampler == "tpe",
        )
        return None if point is None else self._compact | point

    def _score(self, job: PlannedJob) -> float | None:
        """Lower is better. None until the job has finished, and infinite if it failed."""
        summary = self.known.get(job.slot)
        if summary is None or not summary.ended:
            return None
        if summary.mae is None or summary.time_s is None:
            return math.inf
        if self.tune.objective == "price":
            return float(score(summary.mae, summary.time_s, self.tune.price))
        return summary.mae

    def _summary(self, number: int) -> JobSummary | None:
        return self.known.get(self.case.slot("trial", self.entry, f"{self._identity}/{number}"))

    def _job(self, role: Role, params: dict[str, Any], number: int) -> PlannedJob:
        part = f"{self._identity}/{number}"
        return self.case.model_job(role, self.hardware, self.entry, params, part=part, trial=number)

    def _tuned(
        self, params: dict[str, Any], trial: int | None = None, note: str | None = None
    ) -> PlannedJob:
        return self.case.model_job(
            "tuned", self.hardware, self.entry, params, trial=trial, note=note
        )

    def _compact_stays(self, reason: str) -> PlannedJob:
        return self._tuned(self._compact, trial=0, note=f"compact configuration: {reason}")

    def _untried(self) -> PlannedJob:
        if self._start is None:
            return self._compact_stays(f"{self.tune.start_from} has nothing for this case")
        return self._tuned(self._start, note=f"from {self.tune.start_from}")

    @cached_property
    def _compact(self) -> dict[str, Any]:
        return self.case.spec.compact_params(self.entry)

    @cached_property
    def _start(self) -> dict[str, Any] | None:
        """What `start_from` chose for this very case, or else most often at other stations.

        The station's other cases are passed over: their validation cells may be its test cells.
        """
        case = self.case
        rows = [row for row in self.tune.starts if row.model == self.entry.name]
        here = (case.station, case.scenario.label, case.repeat)
        usable = [row for row in rows if (row.station, row.scenario, row.repeat) == here]
        usable = usable or [row for row in rows if row.station != case.station]
        return self._compact | most_chosen([row.params for row in usable]) if usable else None

    @cached_property
    def _identity(self) -> str:
        """Changes with whatever makes earlier trials those of another search."""
        first = self.case.model_job("trial", self.hardware, self.entry, self._compact)
        space = {key: repr(axis) for key, axis in self.case.spec.search_space(self.entry).items()}
        aim = (self.tune.objective, self.tune.price) if self.tune.sampler == "tpe" else None
        return fingerprint(first.job.key, space, self._start, aim)[:16]
