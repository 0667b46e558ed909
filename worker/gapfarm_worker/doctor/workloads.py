"""The checks that put the machine to work: the GPU's operations, a real network, and a load."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import get_args

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.durations import HOUR_S
from gapfarm.jobs import ModelConfig
from gapfarm.models import saving
from gapfarm.models.entry import Operation
from gapfarm.models.interface import Encoder, Inputs
from gapfarm.models.pypots.graph import Graph, cores, offline_core_fault
from gapfarm_worker.doctor.quick_checks import CheckResult, if_silent
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.gpu import ruled_out
from gapfarm_worker.hardware.meter import Ina3221
from gapfarm_worker.isolation.launcher import JobFailed
from gapfarm_worker.measurement.metering import PowerPoller
from gapfarm_worker.measurement.power import PowerSamples, Span
from gapfarm_worker.measurement.reference_job import reference_run
from gapfarm_worker.measurement.run import DEVICES, ModelRun

LOAD_S = 3.0
_LEAST_RISE_W = 0.2  # One busy core adds twice this to an Orin Nano.
_NETWORK = "DLinear"  # It needs no operation whose failure is only a warning.
_TIMEOUT_S = 600
_GRAPH_TOLERANCE = 0.01
"""In z-units. A GPU may multiply with fewer digits than the graph does."""


def check_operations(runner: JobRunner) -> Iterator[CheckResult]:
    """The matrix product is left out, since finding the GPU has proved it."""
    for operation in get_args(Operation)[1:]:
        if runner.machine.gpu is None:
            yield CheckResult(operation, "skipped", "needs CUDA")
            continue
        try:
            runner.prove_operation(operation, "torch")
        except JobFailed as failure:
            cause = str(failure).partition("\n")[0]
            detail = (
                f"fails on the GPU ({cause}), so a worker here declines {ruled_out(operation)}. "
                "To run them, install another build of torch"
            )
            yield CheckResult(operation, "warning", detail)
        else:
            yield CheckResult(operation, "ok", "the GPU agrees with the CPU")


def check_network(runner: JobRunner) -> CheckResult:
    """It is measured as any job is, and must learn a daily cycle better than its mean does."""
    truth, inputs = _daily_cycles()
    try:
        config = ModelConfig(model=_NETWORK)
        run = runner.model_run(config, train=inputs, target=inputs, timeout_s=_TIMEOUT_S)
        measurement = runner.run(run)
    except JobFailed as failure:
        detail = f"{_NETWORK} failed: {failure}. Report this with `gapfarm doctor --json`"
        return CheckResult("network", "failed", detail)
    hidden = np.isnan(inputs.values)
    mae = np.abs(measurement.output.imputation.values - truth)[hidden].mean()
    if mae > np.abs(truth[hidden]).mean():
        detail = f"{_NETWORK} learnt nothing, with an MAE of {mae:.2f}: try another build of torch"
        return CheckResult("network", "failed", detail)
    costs = measurement.costs
    assert costs is not None
    parts = [f"MAE {mae:.2f}", f"fit {costs.fit_s:.2f} s", f"{costs.ram_mb:.0f} MB"]
    if costs.fit_energy_j is not None:
        parts.append(f"{costs.fit_energy_j:.1f} J")
    if disturbances := measurement.conditions.disturbances:
        parts.append(f"disturbed: {'; '.join(disturbances)}")
    device = "GPU" if runner.machine.gpu else "CPU"
    return CheckResult("network", "ok", f"{_NETWORK} on the {device}: {', '.join(parts)}")


def check_bundles(runner: JobRunner) -> CheckResult:
    """A network is exported, and its graph fills in a process without torch, as a bundle's does."""
    present, online = cores()
    if fault := offline_core_fault():
        return CheckResult("bundles", "warning" if present == online else "failed", fault)
    _, inputs = _daily_cycles()
    config = ModelConfig(model=_NETWORK, params={"epochs": 1})
    try:
        run = runner.model_run(
            config, train=inputs, target=inputs, timeout_s=_TIMEOUT_S, keep=True, with_graph=True
        )
        trained = runner.run(run, measured=False).output
        _, graph, why_not = saving.split_graph(trained.saved or b"")
        if graph is None:
            return CheckResult("bundles", "failed", f"{_NETWORK} gets no ONNX graph: {why_not}")
        filled = runner.call("numpy", partial(_fill_from, graph, inputs), timeout_s=_TIMEOUT_S)
    except JobFailed as failure:
        detail = f"an ONNX graph cannot be made or run: {failure}. Install gapfarm again"
        return CheckResult("bundles", "failed", detail)
    if not np.allclose(filled, trained.imputation.values, atol=_GRAPH_TOLERANCE):
        detail = "ONNX Runtime and torch fill differently: report this with `gapfarm doctor --json`"
        return CheckResult("bundles", "failed", detail)
    where = f", with cores {online} of {present} online" if present != online else ""
    return CheckResult("bundles", "ok", f"an ONNX graph fills as torch does{where}")


def _fill_from(graph: bytes, inputs: Inputs) -> Floats:
    return Graph(graph).impute(inputs).values


def _daily_cycles() -> tuple[Floats, Inputs]:
    """A month of hours in z-units, and the same with a tenth of the cells missing."""
    values = np.sin(2 * np.pi * np.arange(720)[:, None] / 24 + np.arange(2))
    series = Series(datetime(2024, 1, 1), HOUR_S, ("a", "b"), (None, None), values)
    whole = Encoder.of(series).inputs(series)
    hidden = np.random.default_rng(0).random(values.shape) < 0.1
    return whole.values, replace(whole, values=np.where(hidden, np.nan, whole.values))


def check_load(runner: JobRunner) -> tuple[list[CheckResult], float | None]:
    """Return the power under load too. A sensor that ignores it would give all models one power."""
    machine, idle_w = runner.machine, runner.observer.idle_power_w
    if machine.meter is None or idle_w is None:
        return [CheckResult("load power", "skipped", "needs the idle power")], None
    external = isinstance(machine.meter, ExternalMeter)
    built_in = Ina3221.find(machine.sysfs) if external else None
    load_s = max(LOAD_S, runner.observer.least_padding_s / 2)
    load = reference_run(machine, padding_s=load_s)
    try:
        with ExitStack() as stack:
            meters = filter(None, (machine.meter, built_in))
            pollers = [stack.enter_context(PowerPoller(meter)) for meter in meters]
            start, end = runner.call(load.runtime, partial(_keep_busy, load), timeout_s=_TIMEOUT_S)
            time.sleep(load_s if external else 0)
    except JobFailed as failure:
        return [CheckResult("load power", "failed", f"the load did not run: {failure}")], None

    (load_w, after_w), *of_built_in = (
        [_settled_w(poller.samples(), span) for span in ((start, end), (end, end + load_s))]
        for poller in pollers
    )
    if load_w is None or (external and after_w is None):
        detail = f"the sensor gave no reading under load, or after it: {if_silent(machine)}"
        return [CheckResult("load power", "failed", detail)], None
    findings = [_following(idle_w, load_w, after_w if external else None)]
    if built_in:
        findings.append(_side_by_side(built_in, [load_w, after_w], of_built_in[0]))
    return findings, load_w


def _settled_w(samples: PowerSamples, span: Span) -> float | None:
    """The median reading in the span's second half."""
    watts = samples.power_w[(sum(span) / 2 < samples.t_s) & (samples.t_s < span[1])]
    return float(np.median(watts)) if len(watts) else None


def _following(idle_w: float, load_w: float, after_w: float | None) -> CheckResult:
    detail = f"{load_w:.2f} W, against {idle_w:.2f} W at rest"
    if load_w - idle_w < _LEAST_RISE_W:
        remedy = "reboot" if after_w is None else "see that it meters this machine"
        advice = f"the sensor does not follow the load. Stop other programs, or else {remedy}"
    elif after_w is not None and after_w > (idle_w + load_w) / 2:
        advice = (
            f"it still read {after_w:.2f} W after the load. "
            "The meter must print the present power, and neither energy nor a long average"
        )
    else:
        return CheckResult("load power", "ok", detail)
    return CheckResult("load power", "failed", f"{detail}: {advice}")


def _side_by_side(
    built_in: Ina3221, external_w: Sequence[float | None], built_in_w: Sequence[float | None]
) -> CheckResult:
    """Each under load and at rest. A meter at the supply sees the carrier board and losses too."""
    load_w, rest_w, own_load_w, own_rest_w = *external_w, *built_in_w
    if load_w is None or rest_w is None or own_load_w is None or own_rest_w is None:
        return CheckResult("both meters", "note", f"{built_in.label} gave no reading to compare")
    detail = (
        f"{built_in.label} read {own_rest_w:.2f} W at rest and {own_load_w:.2f} W under load, "
        f"where the meter read {rest_w:.2f} W and {load_w:.2f} W"
    )
    if load_w - rest_w >= _LEAST_RISE_W:
        detail += f": it saw {(own_load_w - own_rest_w) / (load_w - rest_w):.0%} of the rise"
    return CheckResult("both meters", "note", detail)


def _keep_busy(run: ModelRun) -> Span:
    """This runs in a subprocess. The span begins once the first calls have been paid for."""
    model = run.factory(run.params, run.setup)
    model.impute(run.target)
    start = time.monotonic()
    while time.monotonic() - start < run.padding_s:
        model.impute(run.target)
        DEVICES[run.setup.device].finish()
    return start, time.monotonic()
