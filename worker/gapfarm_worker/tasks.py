"""Does one job: fetches what it needs, has the lab run it, and scores what comes back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from sqlalchemy import Connection, select

from gapfarm.arrays import pack
from gapfarm.data.series import Series
from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.mask import Mask
from gapfarm.jobs import MaskJob, ModelJob, parse_job
from gapfarm.models import catalogue
from gapfarm.models.interface import Encoder
from gapfarm.scoring.errors import score
from gapfarm.store import artifacts
from gapfarm.store.queue import Ending
from gapfarm.store.tables import Job, jobs, needs
from gapfarm_worker.lab import Assignment, Failure, Lab, Measured, Returned, Stopped
from gapfarm_worker.waiting import KeepGoing


@dataclass(frozen=True)
class Task:
    """A claimed job with all its inputs, so that running it needs no database."""

    job: Job
    series: Series
    masks: Mapping[str, Mask]
    """By the role in which the job needs each."""

    @classmethod
    def fetch(cls, connection: Connection, job: Job) -> "Task":
        query = select(needs.c.role, needs.c.source_id).where(needs.c.job_id == job.id)
        sources = {row.role: row.source_id for row in connection.execute(query)}
        masks = artifacts.outputs(connection, artifacts.MASK, jobs.c.id.in_(sources.values()))
        return cls(
            job,
            artifacts.load_series(connection, job.series),
            {role: Mask.from_bytes(masks[source_id]) for role, source_id in sources.items()},
        )

    def run(self, lab: Lab, keep_going: KeepGoing) -> Ending | None:
        """None if it was told to stop."""
        spec = parse_job(self.job.spec)
        if isinstance(spec, MaskJob):
            outcome = self._draw(spec, lab, keep_going)
        else:
            outcome = self._benchmark(spec, lab, keep_going)
        if isinstance(outcome, Failure):
            log = {artifacts.LOG: outcome.log.encode()}
            return Ending(outcome.cause, outcome.message, artifacts=log)
        return None if isinstance(outcome, Stopped) else outcome

    def _draw(self, spec: MaskJob, lab: Lab, keep_going: KeepGoing) -> Ending | Failure | Stopped:
        args = (spec.scenario, self.series, spec.seed, [self.masks[role] for role in spec.needs])
        outcome = lab.call(
            "pypots", draw_mask, args, timeout_s=self.job.timeout_s, keep_going=keep_going
        )
        if not isinstance(outcome, Returned):
            return outcome
        mask: Mask = outcome.value
        if not mask.scored.any():
            return Failure("error", "the gaps hide no observed value", "")
        return Ending(
            figures={"hidden_cells": int(mask.scored.sum())},
            artifacts={artifacts.MASK: mask.to_bytes()},
        )

    def _benchmark(
        self, spec: ModelJob, lab: Lab, keep_going: KeepGoing
    ) -> Ending | Failure | Stopped:
        if (ours := catalogue.entry(spec.model).revision) != spec.revision:
            versions = f"revision {ours} of {spec.model}, and the job is for {spec.revision}"
            return Failure("error", f"this worker has {versions}; install the same on both", "")
        mask = self.masks["mask"]
        visible = mask.hide(self.series)
        encoder = Encoder.of(visible)
        inputs = encoder.inputs(visible)
        assignment = Assignment(
            model=spec.model,
            params=spec.params,
            seed=spec.seed,
            window_s=spec.window_s,
            stride_s=spec.stride_s,
            train=inputs,
            target=inputs,
            timeout_s=self.job.timeout_s,
            memory_limit_mb=self.job.memory_limit_mb,
        )
        outcome = lab.measure(assignment, keep_going)
        return self._scored(outcome, mask, encoder) if isinstance(outcome, Measured) else outcome

    def _scored(self, measured: Measured, mask: Mask, encoder: Encoder) -> Ending:
        fills = measured.imputation.values
        pooled, by_variable = score(self.series, fills, mask.scored, encoder.values)
        outputs = {
            artifacts.FILLS: pack(z=fills[mask.scored].astype(np.float32)),
            artifacts.LOG: measured.log.encode(),
        }
        if measured.trace:
            outputs[artifacts.POWER] = pack(**measured.trace.arrays())
        return Ending(
            figures={
                **asdict(pooled),
                **asdict(measured.costs),
                "n_parameters": measured.n_parameters,
                "conditions": asdict(measured.conditions),
            },
            disturbances=measured.conditions.disturbances,
            variables=[asdict(errors) for errors in by_variable],
            artifacts=outputs,
        )
