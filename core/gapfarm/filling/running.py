"""Runs a model on a subject in this process. Answers come back in the series' units."""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapfarm.errors import InputError
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.choice import Choice
from gapfarm.filling.subject import Subject
from gapfarm.models import saving
from gapfarm.models.interface import Encoder, Imputation, Model


def fitted(choice: Choice, subject: Subject) -> Model:
    check_suits(choice, subject)
    model = choice.build()
    try:
        with _one_blas_thread():
            model.fit(subject.inputs(subject.encoder()))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{choice.model} failed on this record: {error}") from None
    return model


def check_suits(choice: Choice, subject: Subject) -> None:
    if choice.entry.needs_neighbours and subject.neighbours is None:
        raise InputError(f"{choice.model} needs a neighbouring station; name one with --neighbour")


def impute(choice: Choice, subject: Subject) -> Imputation:
    return _imputed(fitted(choice, subject), subject, subject.encoder())


def export(choice: Choice, subject: Subject) -> Bundle:
    return Bundle.of(choice, subject, saving.to_bytes(fitted(choice, subject)))


def apply(bundle: Bundle, subject: Subject) -> Imputation:
    choice = bundle.about.choice
    if bundle.saved is None:
        answer = impute(choice, subject)
        note = f"{choice.model} has nothing to save, so it was fitted again on this record."
        return replace(answer, notes=(note, *answer.notes))
    encoder, model = bundle.encoder_for(subject), choice.build()
    saving.restore(model, bundle.saved)
    return _imputed(model, subject, encoder)


def _imputed(model: Model, subject: Subject, encoder: Encoder) -> Imputation:
    with _one_blas_thread():
        answer = model.impute(subject.inputs(encoder))
    if not np.isfinite(answer.values).all():
        raise InputError("the model gave values that are not finite; choose another")
    return answer.mapped(encoder.values.to_units)


def _one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small: more threads gain little, and on a busy machine cost tenfold."""
    return threadpool_limits(1, user_api="blas")
