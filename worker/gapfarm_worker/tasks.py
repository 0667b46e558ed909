"""Does one job: has the lab run it, and scores what comes back."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from gapfarm.arrays import pack
from gapfarm.data.features import Scaling
from gapfarm.errors import InputError
from gapfarm.gaps.drawing import FROM_PYGRINDER, draw_mask
from gapfarm.gaps.prefill import prefilled
from gapfarm.jobs import FillJob, FitJob, JobSpec, MaskJob, ModelJob, ModelSpec, parse_job
from gapfarm.measurement import Costs
from gapfarm.models import catalogue
from gapfarm.models.interface import Encoder, Inputs
from gapfarm.scoring.errors import score
from gapfarm.states import Cause
from gapfarm.store import artifacts
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import JobRow
from gapfarm_worker.lab import Assignment, Failure, Lab, Measured, Returned, Stopped
from gapfarm_worker.supplies import Supplies
from gapfarm_worker.trial.warm_up import short_slice
from gapfarm_worker.waiting import KeepGoing

Outcome = AttemptResult | Failure | Stopped


@dataclass(frozen=True)
class Task:
    job: JobRow
    spec: JobSpec
    supplies: Supplies

    @classmethod
    def fetch(cls, connection: Connection, job: JobRow) -> "Task":
        spec = parse_job(job.spec)
        return cls(job, spec, Supplies.fetch(connection, job.id, spec))

    def run(self, lab: Lab, keep_going: KeepGoing) -> AttemptResult | None:
        """None if it was told to stop."""
        match self.spec:
            case MaskJob():
                outcome = self._draw(self.spec, lab, keep_going)
            case ModelJob():
                outcome = self._benchmark(self.spec, lab, keep_going)
            case _:
                outcome = self._fit(self.spec, lab, keep_going)
        if isinstance(outcome, Failure):
            log = {artifacts.LOG: outcome.log.encode()}
            return AttemptResult(outcome.cause, outcome.message, artifacts=log)
        return None if isinstance(outcome, Stopped) else outcome

    def _draw(self, spec: MaskJob, lab: Lab, keep_going: KeepGoing) -> Outcome:
        given = self.supplies
        avoid, history = [given.masks[role] for role in spec.needs], given.optional(spec.history)
        args = (spec.scenario, given.series[spec.series], spec.seed, avoid, history)
        runtime = "pypots" if isinstance(spec.scenario, FROM_PYGRINDER) else "numpy"
        outcome = lab.call(
            runtime, draw_mask, args, timeout_s=self.job.timeout_s, keep_going=keep_going
        )
        if not isinstance(outcome, Returned):
            return outcome
        if not (hidden_cells := int(outcome.value.scored.sum())):
            return Failure(Cause.ERROR, "the gaps hide no observed value", "")
        mask = {artifacts.MASK: outcome.value.to_bytes()}
        return AttemptResult(metrics={"hidden_cells": hidden_cells}, artifacts=mask)

    def _fit(self, spec: FitJob | FillJob, lab: Lab, keep_going: KeepGoing) -> Outcome:
        """A fit job imputes a short slice too, so that a useless model fails here and only once."""
        _, train = self._training(spec)
        target = train if isinstance(spec, FillJob) else short_slice(train, spec.window_s)
        measured = lab.measure(self._assignment(spec, train, target, keep=True), keep_going)
        if not isinstance(measured, Measured):
            return measured
        outputs = {} if measured.saved is None else {artifacts.MODEL: measured.saved}
        if isinstance(spec, FillJob):
            outputs[artifacts.FILLS] = measured.imputation.to_bytes()
        elif not outputs:
            return Failure(
                Cause.ERROR, f"{spec.model} says that it transfers, but saved nothing", ""
            )
        return _ending(measured, outputs)

    def _benchmark(self, spec: ModelJob, lab: Lab, keep_going: KeepGoing) -> Outcome:
        given, fitted = self.supplies, self.supplies.fitted
        truth, mask = given.series[spec.series], given.masks["mask"]
        visible = prefilled(mask.hide(truth), spec.prefill_s, mask.hidden)
        neighbours = given.optional(spec.neighbours)
        encoder = self._training(spec.fit)[0] if spec.fit else Encoder.of(visible, neighbours)
        inputs = encoder.inputs(visible, neighbours)
        assignment = self._assignment(spec, inputs, inputs, saved=fitted.model if fitted else None)
        measured = lab.measure(assignment, keep_going)
        if not isinstance(measured, Measured):
            return measured

        # Whatever a model was fitted on, its errors are in the z-units of the target.
        scaling = Scaling.of(mask.hide(truth).values)
        answer = measured.imputation.mapped(lambda z: scaling.to_z(encoder.values.to_units(z)))
        pooled, by_variable = score(truth, answer, mask.scored, scaling, spec.acceptance)
        fills = answer.mapped(lambda z: z[mask.scored].astype(np.float32))
        ending = _ending(measured, {artifacts.FILLS: fills.to_bytes()})
        metrics = {**ending.metrics, **asdict(pooled)}
        disturbances = list(ending.disturbances)
        if fitted:
            metrics |= _with_fit(measured.costs, fitted.costs)
            disturbances += [f"in its fit, {fitted.disturbed}"] if fitted.disturbed else []
        variables = [asdict(errors) for errors in by_variable]
        return replace(ending, metrics=metrics, disturbances=disturbances, variables=variables)

    def _training(self, spec: ModelSpec) -> tuple[Encoder, Inputs]:
        series = prefilled(self.supplies.series[spec.series], spec.prefill_s)
        neighbours = self.supplies.optional(spec.neighbours)
        encoder = Encoder.of(series, neighbours)
        return encoder, encoder.inputs(series, neighbours)

    def _assignment(
        self, spec: ModelSpec, train: Inputs, target: Inputs, **more: Any
    ) -> Assignment:
        if (ours := catalogue.entry(spec.model).revision) != spec.revision:
            raise InputError(
                f"{spec.model} is at revision {ours}, and the job is for {spec.revision}; "
                "install the same on both"
            )
        setup = spec.seed, spec.window_s, spec.stride_s
        limits = self.job.timeout_s, self.job.memory_limit_mb
        return Assignment(spec.model, spec.params, *setup, train, target, *limits, **more)


def _ending(measured: Measured, outputs: dict[str, bytes]) -> AttemptResult:
    outputs = {**outputs, artifacts.LOG: measured.log.encode()}
    if measured.trace:
        outputs[artifacts.POWER] = pack(**measured.trace.arrays())
    metrics = {
        **asdict(measured.costs),
        "n_parameters": measured.n_parameters,
        "model_notes": " ".join(measured.imputation.notes).replace("\0", "") or None,
        "conditions": asdict(measured.conditions),
    }
    return AttemptResult(
        metrics=metrics, disturbances=measured.conditions.disturbances, artifacts=outputs
    )


def _with_fit(impute: Costs, fit: Costs) -> dict[str, Any]:
    """The fit's own costs in place of those of loading it, and the larger of the two peaks."""
    larger = max(fit, impute, key=lambda costs: costs.ram_mb)
    memory = {name: value for name, value in asdict(larger).items() if name.endswith("_mb")}
    return memory | {name: value for name, value in asdict(fit).items() if name.startswith("fit_")}
