"""Runs a fill's model in this process. Imputations come back in the series' units."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapfarm.errors import InputError
from gapfarm.filling import stopwatch
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import FillRequest, FillResult
from gapfarm.jobs import ModelConfig
from gapfarm.models import saving
from gapfarm.models.interface import Encoder, Imputation, Model
from gapfarm.models.runtimes import needs_worker_extra
from gapfarm.wording import ON_COMMAND_LINE


def fit_and_impute(request: FillRequest) -> FillResult:
    imputation = _imputed(_fitted(request), request.input, request.input.encoder())
    return FillResult(imputation=imputation)


def fit_and_save(request: FillRequest) -> FillResult:
    return FillResult(saved=saving.to_bytes(_fitted(request)))


def apply(bundle: Bundle, request: FillRequest) -> Imputation:
    if bundle.saved is None:
        model = _build(request.pick)
        with stopwatch.imputing():
            imputation = _imputed(_fitted(request, model), request.input, request.input.encoder())
        note = f"{request.pick.model} has nothing to save, so it was fitted again on this record."
        return replace(imputation, notes=(note, *imputation.notes))
    encoder, model = bundle.encoder_for(request.input), _build(request.pick)
    damaged = InputError(
        f"the bundle is damaged: what it holds is not a {request.pick.model} with these "
        "parameters; export it again"
    )
    try:
        with _model_at_work():
            saving.restore(model, bundle.saved)
    except Exception as error:  # each library has its own errors for weights that do not fit
        raise damaged from error
    try:
        with stopwatch.imputing():
            return _imputed(model, request.input, encoder)
    except InputError:
        raise
    except Exception as error:
        raise damaged from error


def _fitted(request: FillRequest, built: Model | None = None) -> Model:
    request.pick.entry.check_window(request.pick.window_s, request.input.series.step_s)
    model = built or _build(request.pick)
    try:
        with _model_at_work():
            model.fit(request.input.encoded(request.input.encoder()))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{request.pick.model} failed on this record: {error}") from None
    return model


def _imputed(model: Model, given: FillInput, encoder: Encoder) -> Imputation:
    with _model_at_work():
        imputation = model.impute(given.encoded(encoder))
    if not np.isfinite(imputation.values).all():
        raise InputError("the model gave values that are not finite; choose another")
    return imputation.mapped(encoder.values.to_units)


def _build(config: ModelConfig) -> Model:
    config.entry.check_extra()
    if not config.entry.uses_gpu:
        return config.build("cpu")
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
