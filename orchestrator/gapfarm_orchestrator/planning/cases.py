"""A case is one station under one draw of one scenario. Every model faces the same cases."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

from gapfarm.gaps.scenario import History, Own, Scenario
from gapfarm.jobs import FitJob, MaskJob, ModelJob
from gapfarm.models.entry import Entry
from gapfarm.store.links import PlannedJob
from gapfarm.store.sweeps import TEST, WHOLE, Parts, neighbours_of
from gapfarm.store.tables import ANY_HARDWARE
from gapfarm.sweep_spec import SweepSpec
from gapfarm_orchestrator.planning.estimates import IMPUTE_SHARE, JOB_WORK, work_of

Role: TypeAlias = Literal["screen", "compact", "trial", "check", "tuned"]

_MASK_TIMEOUT_S = 3600
_SCORED_ON = {"trial": "validation", "check": "check"}


@dataclass(frozen=True)
class CasePlan:
    spec: SweepSpec
    station: str
    parts: Parts
    rows: Mapping[str, int]
    """The length of each series, by digest."""
    scenario: Scenario
    repeat: int
    sensors: Collection[str] = ()
    """The hardware classes that have a power sensor."""

    @cached_property
    def name(self) -> str:
        return json.dumps([self.station, self.scenario.label, self.repeat])

    @property
    def seed(self) -> int:
        return self.spec.seed + self.repeat

    @property
    def peers(self) -> range:
        """The repeats that may share a search with this one, itself included."""
        size = self.spec.tune.repeats_together if self.spec.tune else 1
        first = self.repeat - self.repeat % size
        return range(first, min(first + size, self.spec.repeats))

    @cached_property
    def masks(self) -> dict[str, MaskJob]:
        """The test mask and those that tuning needs. No two score the same cell.

        Tuning's masks also withhold the test cells of its peers, so no trial sees or scores them.
        """
        masks = {TEST: self._test_mask(self.repeat)}
        if (tune := self.spec.tune) and tune.trials:
            tests = [self._test_mask(repeat) for repeat in self.peers]
            earlier = list(tests)
            gaps = tune.validation(tests[0].scenario)
            for index, name in enumerate(["validation", "check"][: 1 + tune.check]):
                series = self.parts[self._stretch(name)]
                masks[name] = MaskJob(
                    series=series,
                    scenario=gaps,
                    seed=tune.seed + self.repeat + index * 1_000_000,
                    avoid=tuple(mask.key for mask in earlier if mask.series == series),
                    tests=len(tests) if len(tests) > 1 and series == tests[0].series else None,
                    history=self._history(gaps),
                )
                earlier.append(masks[name])
        return masks

    def _test_mask(self, repeat: int) -> MaskJob:
        return MaskJob(
            series=self.parts[TEST],
            scenario=self.scenario.model_copy(update={"name": None}),
            seed=self.spec.seed + repeat,
            history=self._history(self.scenario),
        )

    def _history(self, scenario: Scenario) -> str | None:
        """The whole record, for a scenario that copies its gaps."""
        if isinstance(scenario, Own):
            return self.parts.get(WHOLE)
        return self.parts["history"] if isinstance(scenario, History) else None

    def mask_jobs(self) -> Iterator[PlannedJob]:
        for name, job in self.masks.items():
            yield PlannedJob(
                slot=f"mask/{name}/{self.name}",
                role="mask",
                station=self.station,
                scenario=self.scenario.label,
                repeat=self.repeat,
                job=job,
                hardware=ANY_HARDWARE,
                work=JOB_WORK,
                timeout_s=_MASK_TIMEOUT_S,
                measured=False,
            )

    def model_job(
        self,
        role: Role,
        hardware: str,
        entry: Entry,
        params: Mapping[str, Any],
        *,
        part: str = "",
        trial: int | None = None,
        note: str | None = None,
        measured: bool | None = None,
        checkpoints: tuple[int, ...] = (),
    ) -> PlannedJob:
        """`part` tells apart the jobs of one model that have the same role.

        `measured` says whether the caller needs its costs, if the sweep's rule is not to decide.
        """
        spec, mask = self.spec, _SCORED_ON.get(role, TEST)
        if measured is None or spec.measure == "all":
            measured = spec.measures(role, self.repeat, sensor=hardware in self.sensors)
        planned = partial(
            PlannedJob,
            repeat=self.repeat,
            hardware=hardware,
            timeout_s=spec.timeout_of(entry.name),
            memory_limit_mb=spec.memory_limit_mb,
            measured=measured,
        )
        planned_fit = fit = None
        if spec.fit and entry.transfers:
            fit = FitJob(**self._job_fields(entry, params, "train"))
            station = spec.fit.station or self.station
            planned_fit = planned(
                slot=f"fit/{station}/{fit.key}" + ("" if measured else "/accuracy"),
                role="fit",
                station=station,
                scenario="",
                job=fit,
                work=work_of(entry, params, self.rows[fit.series]),
            )
        job = ModelJob(
            kind="smoke" if spec.smoke else "benchmark" if mask == TEST else "trial",
            mask=self.masks[mask].key,
            fit=fit,
            acceptance=spec.acceptance or None,
            checkpoints=checkpoints or None,
            **self._job_fields(entry, params, self._stretch(mask)),
        )
        return planned(
            slot=self.slot(role, entry, part),
            role=role,
            station=self.station,
            scenario=self.scenario.label,
            job=job,
            work=work_of(entry, params, self.rows[job.series] * (IMPUTE_SHARE if fit else 1)),
            trial=trial,
            note=note,
            fitted_on=spec.fit.label if spec.fit and fit else "target",
            fit=planned_fit,
        )

    def slot(self, role: Role, entry: Entry, part: str = "") -> str:
        return f"{role}/{self.name}/{entry.name}/{part}"

    def _job_fields(self, entry: Entry, params: Mapping[str, Any], stretch: str) -> dict[str, Any]:
        return {
            "series": self.parts[stretch],
            "neighbours": self.parts.get(neighbours_of(stretch)),
            "prefill_s": self.spec.prefill,
            "as_fill": self.spec.as_fill or None,
            "model": entry.name,
            "revision": entry.full_revision,
            "source": entry.source,
            "params": dict(params),
            "seed": self.seed,
            "window_s": self.spec.window,
            "stride_s": self.spec.stride,
        }

    def _stretch(self, mask: str) -> str:
        """The part that a mask is drawn on: its own if it has one, and otherwise the nearest."""
        nearest = (mask, "validation", TEST)
        return next(part for part in nearest if part in self.parts)


def cases(
    spec: SweepSpec, stations: Mapping[str, Parts], rows: Mapping[str, int]
) -> list[CasePlan]:
    """Repeat by repeat, so that a running sweep soon has whole cases to rank on."""
    return [
        CasePlan(spec, station, parts, rows, scenario, repeat)
        for repeat in range(spec.repeats)
        for scenario in spec.gaps
        for station, parts in stations.items()
        if TEST in parts
    ]
