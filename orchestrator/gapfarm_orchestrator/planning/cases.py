"""A case is one station under one draw of one scenario. Every model faces the same cases."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from gapfarm.gaps.scenario import Blocks, History, Scenario
from gapfarm.jobs import FitJob, MaskJob, ModelJob
from gapfarm.models.entry import Entry
from gapfarm.store.links import PlannedJob
from gapfarm.store.sweeps import TEST, Parts, neighbours_of
from gapfarm.store.tables import ANY_HARDWARE
from gapfarm.sweep.spec import SweepSpec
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

    @cached_property
    def name(self) -> str:
        return json.dumps([self.station, self.scenario.label, self.repeat])

    @property
    def seed(self) -> int:
        return self.spec.seed + self.repeat

    @cached_property
    def masks(self) -> dict[str, MaskJob]:
        """The test mask and those that tuning needs. No two score the same cell."""
        test = MaskJob(
            series=self.parts[TEST],
            scenario=self.scenario.model_copy(update={"name": None}),
            seed=self.seed,
            history=self.parts["history"] if isinstance(self.scenario, History) else None,
        )
        masks = {TEST: test}
        if (tune := self.spec.tune) and tune.trials:
            gaps = Blocks(
                scatter=tune.scatter,
                block=f"{tune.block}s",  # type: ignore[arg-type]
                wind_together=self.scenario.wind_together,
            )
            for index, name in enumerate(["validation", "check"][: 1 + tune.check]):
                series = self.parts[self._stretch(name)]
                masks[name] = MaskJob(
                    series=series,
                    scenario=gaps,
                    seed=tune.seed + self.repeat + index * 1_000_000,
                    avoid=tuple(mask.key for mask in masks.values() if mask.series == series),
                )
        return masks

    def mask_jobs(self) -> Iterator[PlannedJob]:
        for name, job in self.masks.items():
            slot = f"mask/{name}/{self.name}"
            yield PlannedJob(
                slot, "mask", *self._place, job, ANY_HARDWARE, JOB_WORK, _MASK_TIMEOUT_S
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
    ) -> PlannedJob:
        """`part` tells apart the jobs of one model that have the same role."""
        spec, mask = self.spec, _SCORED_ON.get(role, TEST)
        limits = spec.timeouts.get(entry.name, spec.timeout), spec.memory_limit_mb
        fitting = fit = None
        if spec.fit and entry.transfers:
            fit = FitJob(**self._running(entry, params, "train"))
            place = spec.fit.station or self.station, "", self.repeat
            work = work_of(entry, params, self.rows[fit.series])
            slot = f"fit/{place[0]}/{fit.key}"
            fitting = PlannedJob(slot, "fit", *place, fit, hardware, work, *limits)
        job = ModelJob(
            kind="smoke" if spec.smoke else "benchmark" if mask == TEST else "trial",
            mask=self.masks[mask].key,
            fit=fit,
            acceptance=spec.acceptance or None,
            **self._running(entry, params, self._stretch(mask)),
        )
        work = work_of(entry, params, self.rows[job.series] * (IMPUTE_SHARE if fit else 1))
        return PlannedJob(
            *(self.slot(role, entry, part), role, *self._place, job, hardware, work, *limits),
            trial=trial,
            note=note,
            fitted_on=spec.fit.label if spec.fit and fit else "target",
            fit=fitting,
        )

    def slot(self, role: Role, entry: Entry, part: str = "") -> str:
        return f"{role}/{self.name}/{entry.name}/{part}"

    def _running(self, entry: Entry, params: Mapping[str, Any], stretch: str) -> dict[str, Any]:
        return {
            "series": self.parts[stretch],
            "neighbours": self.parts.get(neighbours_of(stretch)),
            "prefill_s": self.spec.prefill,
            "model": entry.name,
            "revision": entry.revision,
            "params": dict(params),
            "seed": self.seed,
            "window_s": self.spec.window,
            "stride_s": self.spec.stride,
        }

    def _stretch(self, mask: str) -> str:
        """The part that a mask is drawn on: its own if it has one, and otherwise the nearest."""
        nearest = (mask, "validation", TEST)
        return next(part for part in nearest if part in self.parts)

    @property
    def _place(self) -> tuple[str, str, int]:
        return self.station, self.scenario.label, self.repeat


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
