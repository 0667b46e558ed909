"""Runs a fill's model in this process. Imputations come back in the series' units."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.errors import FarmError, GapfarmError, InputError
from gapfarm.filling import stopwatch
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import FillRequest, FillResult
from gapfarm.jobs import ModelConfig
from gapfarm.models import saving
from gapfarm.models.interface import NORMAL_90, Encoder, Imputation, Model
from gapfarm.models.pypots.graph import Graph
from gapfarm.models.runtimes import needs_worker_extra
from gapfarm.wording import ON_COMMAND_LINE


def fit_and_impute(request: FillRequest) -> FillResult:
    given = learnt = request.input
    if given.training:
        learnt = replace(given, series=given.training.series, neighbours=given.training.neighbours)
        if not request.pick.entry.transfers:
            return FillResult(_afresh(request, _build(request.pick), learnt.encoder))
    elif given.dead:
        raise InputError(given.record.why_unusable(given.dead[0]))
    return FillResult(_imputed(_fitted(replace(request, input=learnt)), given, learnt.encoder()))


def fit_and_save(request: FillRequest, *, with_graph: bool) -> bytes | None:
    model = _fitted(request)
    with _model_at_work():
        return saving.to_bytes(model, with_graph=with_graph)


def apply(bundle: Bundle, request: FillRequest) -> Imputation:
    if bundle.needs_torch and not find_spec("torch"):
        raise FarmError(
            f'the bundle cannot be used here. {bundle.needs} Run pip install "gapfarm[worker]", '
            "or export a model that needs none"
        )
    if bundle.saved is None:
        built = _build(request.pick)
        with stopwatch.imputing():
            imputation = _afresh(request, built, lambda: bundle.encoder_for(request.input))
        note = f"{request.pick.model} has nothing to save, so it was fitted again on this record."
        return replace(imputation, notes=(note, *imputation.notes))
    encoder = bundle.encoder_for(request.input)
    damaged = InputError(
        f"the bundle is damaged: what it holds is not a {request.pick.model} with these "
        "parameters; export it again"
    )
    model: Model | Graph
    if bundle.graph is None:
        model = _build(request.pick)
        try:
            with _model_at_work():
                saving.restore(model, bundle.saved)
        except Exception as error:  # each library has its own errors for weights that do not fit
            raise damaged from error
    else:
        model = Graph(bundle.graph)
    try:
        with stopwatch.imputing():
            return _imputed(model, request.input, encoder)
    except GapfarmError:
        raise
    except Exception as error:
        raise damaged from error


def _afresh(request: FillRequest, model: Model, earlier: Callable[[], Encoder]) -> Imputation:
    """For a model that keeps nothing. A dead sensor gets the mean of its `earlier` readings."""
    given = request.input
    alive = replace(given, series=_alive(given.series), neighbours=None)
    if given.neighbours and np.isfinite(given.neighbours.values).any():
        alive = replace(alive, neighbours=_alive(given.neighbours))
    found = _imputed(_fitted(replace(request, input=alive), model), alive, alive.encoder())
    if not given.dead:
        return found
    usual, is_alive = earlier().values, ~np.isin(given.series.variables, given.dead)

    def widened(part: Floats, z: float) -> Floats:
        whole = usual.to_units(np.full(given.series.values.shape, z))
        whole[:, is_alive] = part
        return whole

    note = (
        f"{request.pick.model} keeps nothing that it has learnt, so {', '.join(given.dead)} "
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


def _fitted(request: FillRequest, built: Model | None = None) -> Model:
    request.pick.entry.check_window(request.pick.window_s, request.input.series.step_s)
    model = built or _build(request.pick)
    try:
        with _model_at_work():
            model.fit(request.input.encoded(request.input.encoder()))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{request.pick.model} failed on this record: {error}") from None
    return model


def _imputed(model: Model | Graph, given: FillInput, encoder: Encoder) -> Imputation:
    with _model_at_work():
        imputation = model.impute(given.encoded(encoder))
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
def _model_at_work() -> Iterator[None]:
    """What a model prints, such as each epoch's loss, is for a terminal and not for a program."""
    sink = sys.stderr if ON_COMMAND_LINE.get() else io.StringIO()
    # The matrices are small: more threads gain little, and on a busy machine cost tenfold.
    with (
        threadpool_limits(1, user_api="blas"),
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
