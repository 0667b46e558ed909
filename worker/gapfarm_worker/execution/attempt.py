"""One attempt at a job: the runner runs it, and what comes back is scored."""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gapfarm.arrays import Floats, pack
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.mask import prefilled
from gapfarm.jobs import DeployJob, FillJob, FitJob, MaskJob, ModelJob, ModelSpec
from gapfarm.measurement import Costs
from gapfarm.models import plausible
from gapfarm.models.interface import Encoder, Imputation, Inputs
from gapfarm.models.plausible import sunlight
from gapfarm.scoring.delivered import Delivered, aggregates, as_delivered
from gapfarm.scoring.scores import mae_by_epochs, score
from gapfarm.states import Cause
from gapfarm.store import artifacts
from gapfarm.store.queue import AttemptResult
from gapfarm_worker.execution.deployed import export_arguments, fill_arguments
from gapfarm_worker.execution.job_inputs import JobInputs
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.launcher import JobFailed, KeepGoing
from gapfarm_worker.measurement.observer import Measurement
from gapfarm_worker.measurement.run import RunOutput, short_slice
from gapfarm_worker.measurement.work import Output

_COMMAND_S = 300
"""A job's timeout is for a fit and an impute. A command also imports, and may export a graph."""


@dataclass(frozen=True)
class JobExecution:
    inputs: JobInputs
    runner: JobRunner
    keep_going: KeepGoing
    slots: int = 1
    """How many accuracy-only jobs share the machine's memory."""

    def run(self) -> AttemptResult:
        """A failed job has a result too. One that is no longer wanted raises JobStopped."""
        spec = self.inputs.spec
        try:
            if isinstance(spec, MaskJob):
                return self._draw(spec)
            if isinstance(spec, DeployJob):
                return self._deploy(spec)
            return self._benchmark(spec) if isinstance(spec, ModelJob) else self._fit(spec)
        except JobFailed as failure:
            log = {artifacts.LOG: failure.log.encode()}
            return AttemptResult(cause=failure.cause, error=str(failure), artifacts=log)

    def _draw(self, spec: MaskJob) -> AttemptResult:
        inputs = self.inputs
        avoid = [inputs.masks[role] for role in spec.needs]
        history = inputs.optional_series(spec.history)
        mask = self.runner.draw(
            spec.runtime,
            partial(
                draw_mask,
                spec.scenario,
                inputs.series[spec.series],
                spec.seed,
                avoid,
                history,
                spec.tests or 1,
            ),
            timeout_s=inputs.job.timeout_s,
            keep_going=self.keep_going,
        )
        hidden_cells = int(mask.scored.sum())
        if not hidden_cells:
            raise JobFailed(Cause.ERROR, "the gaps hide no observed value")
        return AttemptResult(
            metrics={"hidden_cells": hidden_cells}, artifacts={artifacts.MASK: mask.to_bytes()}
        )

    def _fit(self, spec: FitJob | FillJob) -> AttemptResult:
        """A fit job imputes a short slice too, so that a useless model fails here and only once."""
        _, train = self._training(spec)
        target = train if isinstance(spec, FillJob) else short_slice(train, spec.window_s)
        measurement = self._run_model(spec, train=train, target=target, keep=True)
        saved = measurement.output.saved
        outputs = {} if saved is None else {artifacts.MODEL: saved}
        if isinstance(spec, FillJob):
            outputs[artifacts.FILLS] = measurement.output.imputation.to_bytes()
        elif not outputs:
            raise JobFailed(Cause.ERROR, f"{spec.model} says that it transfers, but saved nothing")
        return _result(measurement, outputs)

    def _benchmark(self, spec: ModelJob) -> AttemptResult:
        truth, mask, fit = (
            self.inputs.series[spec.series],
            self.inputs.masks["mask"],
            self.inputs.fit,
        )
        visible = prefilled(mask.hide(truth), spec.prefill_s, mask.hidden)
        neighbours = mask.hide_later(self.inputs.optional_series(spec.neighbours))
        encoder = self._training(spec.fit)[0] if spec.fit else Encoder.of(visible, neighbours)
        target = encoder.inputs(visible, neighbours)
        measurement = self._run_model(spec, train=target, target=target)

        # Whatever a model was fitted on, its errors are in the z-units of the target.
        scaling = Scaling.of(mask.hide(truth).values)
        closest = measurement.output.imputation.mapped(encoder.values.to_units)
        closest = sunlight.held(closest, visible)
        answer = closest.mapped(scaling.to_z)
        pooled, by_variable = score(truth, answer, mask.scored, scaling, spec.acceptance)
        fills = answer.mapped(lambda z: z[mask.scored].astype(np.float32))
        outputs = {artifacts.FILLS: fills.to_bytes()}
        variables = {errors.variable: asdict(errors) for errors in by_variable}
        if spec.kind != "trial":  # No search uses these, and they can take as long as a trial.
            course = _default_fill(spec, closest, visible, neighbours)
            for name, kept in aggregates(truth, course, mask).items():
                variables[name] |= asdict(kept)
            if spec.as_fill and (delivered := Delivered.of(truth, mask.scored)).scored.any():
                written = course[mask.scored].astype(np.float32)
                outputs[artifacts.COURSE] = pack(values=written)
                unknown = dict.fromkeys(next(iter(variables.values())))
                for name, errors in delivered.wind_rows(written.astype(float)).items():
                    variables[name] = variables.get(name, unknown) | errors
        result = _result(measurement, outputs)
        metrics = {**result.metrics, **asdict(pooled)}
        metrics["mae_by_epochs"] = mae_by_epochs(truth, answer, mask.scored, scaling) or None
        disturbances = list(result.disturbances)
        if fit and fit.costs and measurement.costs:
            metrics |= _with_fit(measurement.costs, fit.costs)
            if fit.disturbed:
                disturbances.append(f"in its fit, {fit.disturbed}")
        rows = list(variables.values())
        return replace(result, metrics=metrics, disturbances=disturbances, variables=rows)

    def _deploy(self, spec: DeployJob) -> AttemptResult:
        job, runner = self.inputs.job, self.runner
        timeout_s = job.timeout_s + _COMMAND_S
        with TemporaryDirectory() as name:
            folder = Path(name)
            export = runner.command(export_arguments(spec, self.inputs, folder), folder)
            runner.export(spec.entry, export, timeout_s=timeout_s, keep_going=self.keep_going)
            fill = runner.fill_run(
                runner.command(fill_arguments(spec, self.inputs, folder), folder),
                timeout_s=timeout_s,
                memory_limit_mb=job.memory_limit_mb,
            )
            return _result(runner.run(fill, keep_going=self.keep_going), outputs={})

    def _training(self, spec: ModelSpec) -> tuple[Encoder, Inputs]:
        series = prefilled(self.inputs.series[spec.series], spec.prefill_s)
        neighbours = self.inputs.optional_series(spec.neighbours)
        encoder = Encoder.of(series, neighbours)
        return encoder, encoder.inputs(series, neighbours)

    def _run_model(
        self, spec: ModelSpec, *, train: Inputs, target: Inputs, keep: bool = False
    ) -> Measurement[RunOutput]:
        job, fit = self.inputs.job, self.inputs.fit
        limit_mb = job.memory_limit_mb
        if not job.alone and self.slots > 1:
            limit_mb = min(limit_mb or math.inf, self.runner.machine.share_mb(self.slots))
        run = self.runner.model_run(
            spec,
            train=train,
            target=target,
            timeout_s=job.timeout_s,
            memory_limit_mb=limit_mb,
            saved=fit.saved if fit else None,
            keep=keep,
            with_graph=isinstance(spec, FillJob) and bool(spec.with_graph),
            keep_going=self.keep_going,
        )
        # Loading a model is not its fit, so without the fit's costs there are none.
        has_costs = job.measured and not (fit and fit.costs is None)
        return self.runner.run(run, measured=has_costs, keep_going=self.keep_going)


def _default_fill(
    spec: ModelJob, closest: Imputation, visible: Series, neighbours: Series | None
) -> Floats:
    """What `fill` would give. This runs in the worker, so it is no part of the model's costs."""
    if not plausible.applies_to(spec.entry):
        return as_delivered(closest.values, visible)
    # Idle threads spin for a while, into the next job's measurement. The limit is never lifted,
    # since another slot may be here too.
    threadpool_limits(1)
    return as_delivered(plausible.course(closest, visible, neighbours).values, visible)


def _result(measurement: Measurement[Output], outputs: dict[str, bytes]) -> AttemptResult:
    outputs = {**outputs, artifacts.LOG: measurement.log.encode()}
    metrics: dict[str, Any] = {}
    if isinstance(run := measurement.output, RunOutput):
        notes = " ".join(run.imputation.notes) or None
        metrics |= {"n_parameters": run.n_parameters, "model_notes": notes}
    if measurement.costs:
        metrics |= {**asdict(measurement.costs), "conditions": asdict(measurement.conditions)}
    if measurement.trace:
        outputs[artifacts.POWER] = pack(**measurement.trace.arrays())
    return AttemptResult(
        metrics=metrics,
        disturbances=measurement.conditions.disturbances,
        passing=measurement.conditions.passing,
        artifacts=outputs,
    )


def _with_fit(impute: Costs, fit: Costs) -> dict[str, Any]:
    """The fit's own costs in place of those of loading it, and the larger of the two peaks."""
    larger = max(fit, impute, key=lambda costs: costs.ram_mb)
    memory = {name: value for name, value in asdict(larger).items() if name.endswith("_mb")}
    return memory | {name: value for name, value in asdict(fit).items() if name.startswith("fit_")}
