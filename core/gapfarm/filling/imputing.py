"""Runs a fill's model on this machine. Imputations come back in the series' units."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from gapfarm import cores
from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.errors import FarmError, GapfarmError, InputError, at
from gapfarm.filling import stopwatch
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput
from gapfarm.jobs import ModelConfig
from gapfarm.models import saving
from gapfarm.models.interface import NORMAL_90, Encoder, Imputation, Inputs, Model
from gapfarm.models.plausible import sunlight
from gapfarm.models.pypots.graph import Graph
from gapfarm.models.runtimes import needs_worker_extra
from gapfarm.wording import ON_COMMAND_LINE, install_advice


def fit_and_impute(given: FillInput) -> Imputation:
    return completed(given, _fit_and_impute(given.for_pick()))


def completed(given: FillInput, picked: Imputation, rest: Bundle | None = None) -> Imputation:
    """The pick's imputation of `given.for_pick()`, and the default model's of any other variables.

    The default model is fitted here, unless `rest` has it fitted.
    """
    if not given.by_default:
        return sunlight.held(picked, given.series)
    whole = _applied(rest, given.for_default()) if rest else _fit_and_impute(given.for_default())
    own = np.isin(given.series.variables, given.for_pick().series.variables)

    def merged(others: Floats | None, part: Floats | None) -> Floats | None:
        if others is None or part is None:
            return None
        both = others.copy()
        both[:, own] = part
        return both

    values = merged(whole.values, picked.values)
    assert values is not None
    lower, upper = merged(whole.lower, picked.lower), merged(whole.upper, picked.upper)
    return sunlight.held(Imputation(values, lower, upper, picked.notes), given.series)


def _fit_and_impute(given: FillInput) -> Imputation:
    learnt = given
    if given.training:
        learnt = replace(given, series=given.training.series, neighbours=given.training.neighbours)
        if not given.pick.entry.transfers:
            return _afresh(given, _build(given.pick), learnt.encoder)
    elif given.dead:
        raise InputError(given.record.why_unusable(given.dead[0]))
    encoder = learnt.encoder()
    inputs = learnt.encoded(encoder)
    model = _fitted(learnt, inputs=inputs)
    return _imputed(model, given, encoder, inputs if learnt is given else None)


def in_turn(inputs: Mapping[str, FillInput]) -> Iterator[tuple[str, Imputation]]:
    return ((name, fit_and_impute(given)) for name, given in inputs.items())


def on_all_cores(inputs: Mapping[str, FillInput]) -> Iterator[tuple[str, Imputation]]:
    """Several stations at once, in a process for each core, and each as soon as it is ready.

    Unlike those of `multiprocessing`, joblib's processes neither fork nor run the caller's script
    again, so they work on every system, in a notebook, and without a `__main__` guard.
    """
    import joblib

    # A network uses every core, or the one GPU, by itself.
    uses_torch = any(each.pick.entry.fills_with_torch for each in inputs.values())
    processes = 1 if uses_torch else min(len(inputs), joblib.cpu_count())
    parallel = joblib.Parallel(
        processes, return_as="generator_unordered", batch_size=1, max_nbytes=None
    )
    fill = joblib.delayed(_in_another_process)
    try:
        yield from parallel(fill(*each, ON_COMMAND_LINE.get()) for each in inputs.items())
    except BrokenExecutor:
        raise FarmError(
            f"one of {processes} processes was killed, most likely for lack of memory; "
            "use fewer by setting LOKY_MAX_CPU_COUNT"
        ) from None


def _in_another_process(
    name: str, given: FillInput, on_command_line: bool
) -> tuple[str, Imputation]:
    ON_COMMAND_LINE.set(on_command_line)
    with at(f'station "{name}"'):
        return name, fit_and_impute(given)


def fit_and_save(given: FillInput, *, with_graph: bool) -> bytes | None:
    model = _fitted(given)
    with model_at_work(len(given.series)):
        return saving.to_bytes(model, with_graph=with_graph)


def apply(bundle: Bundle, given: FillInput) -> Imputation:
    return completed(given, _applied(bundle, given.for_pick()), bundle.rest)


def _applied(bundle: Bundle, given: FillInput) -> Imputation:
    bundle.check_may_fill()
    if bundle.needs_torch and not find_spec("torch"):
        raise FarmError(
            f"the bundle cannot be used here. {bundle.needs} Export a model that needs none, "
            f"or {install_advice('worker')}"
        )
    if bundle.saved is None:
        built = _build(given.pick)
        with stopwatch.imputing():
            imputation = _afresh(given, built, lambda: bundle.encoder_for(given))
        note = f"{given.pick.model} has nothing to save, so it was fitted again on this record."
        return replace(imputation, notes=(note, *imputation.notes))
    encoder = bundle.encoder_for(given)
    damaged = InputError(
        f"the bundle is damaged: what it holds is not a {given.pick.model} with these "
        "parameters; export it again"
    )
    model: Model | Graph
    if bundle.graph is None:
        model = _build(given.pick)
        try:
            with model_at_work(len(given.series)):
                saving.restore(model, bundle.saved)
        except Exception as error:  # each library has its own errors for weights that do not fit
            raise damaged from error
    else:
        model = Graph(bundle.graph)
    try:
        with stopwatch.imputing():
            return _imputed(model, given, encoder)
    except GapfarmError:
        raise
    except Exception as error:
        raise damaged from error


def _afresh(given: FillInput, model: Model, earlier: Callable[[], Encoder]) -> Imputation:
    """For a model that keeps nothing. A dead sensor gets the mean of its `earlier` readings."""
    alive = replace(given, series=_alive(given.series), neighbours=None)
    if given.neighbours and np.isfinite(given.neighbours.values).any():
        alive = replace(alive, neighbours=_alive(given.neighbours))
    found = _imputed(_fitted(alive, model), alive, alive.encoder())
    if not given.dead:
        return found
    usual, is_alive = earlier().values, ~np.isin(given.series.variables, given.dead)

    def widened(part: Floats, z: float) -> Floats:
        whole = usual.to_units(np.full(given.series.values.shape, z))
        whole[:, is_alive] = part
        return whole

    note = (
        f"{given.pick.model} keeps nothing that it has learnt, so {', '.join(given.dead)} "
        "got the mean of the record that it was first fitted on."
    )
    return Imputation(
        values=widened(found.values, 0),
        lower=None if found.lower is None else widened(found.lower, -NORMAL_90),
        upper=None if found.upper is None else widened(found.upper, NORMAL_90),
        notes=(*found.notes, note),
    )


def _alive(series: Series) -> Series:
    return series.at_columns(np.flatnonzero(np.isfinite(series.values).any(axis=0)).tolist())


def _fitted(given: FillInput, built: Model | None = None, inputs: Inputs | None = None) -> Model:
    given.pick.entry.check_window(given.pick.window_s, given.series.step_s)
    model = built or _build(given.pick)
    try:
        with model_at_work(len(given.series)):
            model.fit(inputs or given.encoded(given.encoder()))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{given.pick.model} failed on this record: {error}") from None
    return model


def _imputed(
    model: Model | Graph, given: FillInput, encoder: Encoder, inputs: Inputs | None = None
) -> Imputation:
    with model_at_work(len(given.series)):
        imputation = model.impute(inputs or given.encoded(encoder))
    if not np.isfinite(imputation.values).all():
        raise InputError("the model gave values that are not finite; choose another")
    return imputation.mapped(encoder.values.to_units)


def _build(config: ModelConfig) -> Model:
    config.entry.check_extra()
    if not config.entry.uses_gpu:
        return config.build("cpu", to_fill=True)
    with needs_worker_extra():
        import torch
    return config.build("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def model_at_work(rows: int = 0) -> Iterator[None]:
    """What a model prints, such as each epoch's loss, is for a terminal and not for a program.

    A record of many `rows` may use every core.
    """
    sink = sys.stderr if ON_COMMAND_LINE.get() else io.StringIO()
    with (
        cores.for_record(rows),
        redirect_stdout(sink),
        redirect_stderr(sink),
        _repeatable_on_cuda(),
    ):
        yield


@contextmanager
def _repeatable_on_cuda() -> Iterator[None]:
    """Torch's deterministic kernels are slower, so a measured job goes without them."""
    torch = sys.modules.get("torch")
    if not torch or not torch.cuda.is_available() or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)  # A few operators have none.
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
