"""A case is one station under one draw of one scenario. Every model faces the same cases."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from gapfarm.gaps.scenario import Scenario
from gapfarm.jobs import MaskJob, ModelJob
from gapfarm.models.entry import Entry
from gapfarm.store.links import Planned
from gapfarm.store.tables import ANY_HARDWARE
from gapfarm.sweep.spec import SweepSpec

Role: TypeAlias = Literal["compact", "trial", "check", "tuned"]

_MASK_TIMEOUT_S = 3600
_SCORED_ON = {"compact": "test", "tuned": "test", "trial": "validation", "check": "check"}


@dataclass(frozen=True)
class Case:
    spec: SweepSpec
    station: str
    series: str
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
        unnamed = self.scenario.model_copy(update={"name": None})
        masks = {"test": MaskJob(series=self.series, scenario=unnamed, seed=self.seed)}
        if (tune := self.spec.tune) and tune.trials:
            gaps = Scenario(
                scatter=tune.scatter,
                block=f"{tune.block}s",  # type: ignore[arg-type]
                wind_together=self.scenario.wind_together,
            )
            for index, name in enumerate(["validation", "check"][: 1 + tune.check]):
                masks[name] = MaskJob(
                    series=self.series,
                    scenario=gaps,
                    seed=tune.seed + self.repeat + index * 1_000_000,
                    avoid=tuple(mask.key for mask in masks.values()),
                )
        return masks

    def mask_jobs(self) -> Iterator[Planned]:
        for name, job in self.masks.items():
            yield Planned(
                f"mask/{name}/{self.name}", "mask", *self._place, job, ANY_HARDWARE, _MASK_TIMEOUT_S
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
    ) -> Planned:
        """`part` tells apart the jobs of one model that have the same role."""
        spec, mask = self.spec, _SCORED_ON[role]
        job = ModelJob(
            kind="smoke" if spec.smoke else "benchmark" if mask == "test" else "trial",
            series=self.series,
            mask=self.masks[mask].key,
            model=entry.name,
            revision=entry.revision,
            params=dict(params),
            seed=self.seed,
            window_s=spec.window,
            stride_s=spec.stride,
        )
        timeout_s = spec.timeouts.get(entry.name, spec.timeout)
        slot = self.slot(role, entry, part)
        return Planned(
            slot, role, *self._place, job, hardware, timeout_s, spec.memory_limit_mb, trial, note
        )

    def slot(self, role: Role, entry: Entry, part: str = "") -> str:
        return f"{role}/{self.name}/{entry.name}/{part}"

    @property
    def _place(self) -> tuple[str, str, int]:
        return self.station, self.scenario.label, self.repeat


def cases(spec: SweepSpec, digests: Mapping[str, str]) -> list[Case]:
    """Repeat by repeat, so that a running sweep soon has whole cases to rank on."""
    return [
        Case(spec, station, digest, scenario, repeat)
        for repeat in range(spec.repeats)
        for scenario in spec.gaps
        for station, digest in digests.items()
    ]
