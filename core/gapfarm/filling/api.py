"""Filling from Python: DataFrame in, DataFrame out."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from gapfarm.data.options import ReadOptions
from gapfarm.data.reading import read_frame
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.columns import filled_columns
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import DEFAULT_MODEL, Pick
from gapfarm.filling.table import filled_frame
from gapfarm.forms import explain


def fill(
    frame: pd.DataFrame,
    model: str | Pick = DEFAULT_MODEL,
    *,
    bundle: str | PathLike[str] | None = None,
    params: dict[str, Any] | None = None,
    variables: Sequence[str] | None = None,
    neighbours: Sequence[pd.DataFrame] = (),
    max_gap: str | None = None,
    intervals: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """The table that `gapfarm fill` writes, with any remarks in `attrs["notes"]`.

    `reading` takes `columns`, `units`, `time_zone`, `date_order` and `station`.
    """
    max_gap_s = parse_duration(max_gap) if max_gap else None
    if bundle is None:
        choice = _choice(model, params)
        subject = _subject(frame, variables or choice.variables, neighbours, reading)
        answer = imputing.impute(choice, subject)
    else:
        if model != DEFAULT_MODEL or params or variables:
            raise InputError("a bundle brings its own model, params and variables")
        loaded = Bundle.read(Path(bundle))
        subject = _subject(frame, loaded.about.outputs, neighbours, reading)
        answer = imputing.apply(loaded, subject)
    if intervals and answer.lower is None:
        raise InputError(f"this model gives no intervals; {DEFAULT_MODEL} and EMB do")
    cells = filled_columns(subject, answer, max_gap_s)
    filled = filled_frame(subject.record, cells, intervals=intervals)
    filled.attrs["notes"] = [*subject.record.notes, *answer.notes]
    return filled


def export(
    frame: pd.DataFrame,
    path: str | PathLike[str],
    model: str | Pick = DEFAULT_MODEL,
    *,
    params: dict[str, Any] | None = None,
    variables: Sequence[str] | None = None,
    neighbours: Sequence[pd.DataFrame] = (),
    **reading: Any,
) -> None:
    """Fit a model, and save it as a bundle for `fill`."""
    choice = _choice(model, params)
    subject = _subject(frame, variables or choice.variables, neighbours, reading)
    imputing.export(choice, subject).write(Path(path))


def _choice(model: str | Pick, params: dict[str, Any] | None) -> Pick:
    return (Pick(model=model) if isinstance(model, str) else model).settled(params)


def _subject(
    frame: pd.DataFrame,
    variables: Sequence[str] | None,
    neighbours: Sequence[pd.DataFrame],
    reading: dict[str, Any],
) -> FillInput:
    try:
        options = ReadOptions(**reading)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    around = {str(n): read_frame(each, options.shared()) for n, each in enumerate(neighbours, 1)}
    return FillInput.of(read_frame(frame, options), variables, around)
