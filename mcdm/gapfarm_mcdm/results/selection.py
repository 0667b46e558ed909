"""Which of a hardware class's results are ranked, and what is missing from them.

A criterion or budget that those results cannot answer is refused, with the reason.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from gapfarm.criteria import Criterion, by_variable
from gapfarm.data.variables import SKEWED, STANDARD
from gapfarm.errors import InputError, unknown
from gapfarm.states import ENDED, Cause, JobState
from gapfarm.wording import either
from gapfarm_mcdm.matrix import plain_name
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.results.by_case import Case, ResultArrays, places


@dataclass(frozen=True)
class Incident:
    """A job that failed, or whose costs cannot be used as they are."""

    job_id: int
    model: str
    case: Case
    cause: str
    """Why it failed, or "disturbed", or "unmetered"."""
    detail: str


@dataclass(frozen=True)
class Completeness:
    cases: tuple[Case, ...]
    """Those that are ranked."""
    unfinished: tuple[Case, ...]
    """With jobs still to end. One is ranked all the same if no case has finished."""
    void: tuple[Case, ...]
    """Where every model failed, as when the gaps could not be drawn."""
    lacking: dict[str, tuple[Case, ...]]
    """The ranked cases that a model has no result for."""
    failed: tuple[Incident, ...]
    disturbed: tuple[Incident, ...]
    never_clean: tuple[str, ...]
    """The models whose every job was disturbed, so that those costs have to be ranked."""
    unmetered: tuple[Incident, ...]
    """The measured jobs that have no power reading, although others do."""
    measured: dict[int, int]
    """How many of the ranked jobs were measured, by repeat."""
    accuracy_only: dict[str, int]
    """How many were not, by the hardware class that ran them."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The tuned or the untuned results of one hardware class."""

    models: list[str]
    rows: pd.DataFrame
    """Of the jobs that succeeded."""
    completeness: Completeness


def select(rows: pd.DataFrame, tuned_models: Collection[str], *, planned: bool) -> Selection:
    """Take the tuned results of `tuned_models`, and the untuned results of the others."""
    models, every_case = sorted(rows.model.unique()), sorted(rows.case.unique())
    chosen = rows[rows.tuned == rows.model.isin(tuned_models)]
    pending = ~chosen.state.isin(ENDED)
    # An accuracy-only job borrows its costs, so it waits for its model's measured job there.
    alike = [chosen.model, chosen.station]
    costless = chosen.time_s.groupby(alike).transform("count") == 0
    pending |= costless & pending.groupby(alike).transform("any")
    done = chosen[(chosen.state == JobState.DONE.value) & ~pending]
    present, succeeded = _counted(chosen.case), _counted(done.case)
    waiting = set(chosen.case[pending].unique())
    if not planned:
        # A tuned job has no row until its trials end, and the naive four must not win meanwhile.
        waiting |= {case for case in every_case if present[case] < len(models)}

    cases = [case for case in every_case if succeeded[case] and case not in waiting]
    if not cases and succeeded:
        cases = [max(every_case, key=succeeded.__getitem__)]
    ranked, cells = places(done, models, cases)
    lacks = np.ones((len(models), len(cases)), dtype=bool)
    lacks[cells] = False
    failed = chosen[chosen.state == JobState.FAILED.value]
    measured = done[done.time_s.notna()]
    disturbed = measured[measured.disturbed != ""]
    unmetered = measured[measured.power_w.isna() & measured.power_w.notna().any()]
    completeness = Completeness(
        cases=tuple(cases),
        unfinished=tuple(sorted(waiting)),
        void=tuple(case for case in every_case if not succeeded[case] and case not in waiting),
        lacking={
            m: tuple(compress(cases, row))
            for m, row in zip(models, lacks, strict=True)
            if row.any()
        },
        failed=_incidents(failed),
        disturbed=_incidents(disturbed.assign(cause="disturbed", error=disturbed.disturbed)),
        never_clean=tuple(
            sorted(
                _counted(disturbed.model).keys()
                - _counted(measured.model[measured.disturbed == ""])
            )
        ),
        unmetered=_incidents(unmetered.assign(cause="unmetered", error="no power samples")),
        measured=dict(sorted(_counted(ranked["repeat"][ranked.time_s.notna()]).items())),
        accuracy_only=dict(sorted(_counted(ranked.ran_on[ranked.time_s.isna()]).items())),
    )
    return Selection(models, done, completeness)


def _counted(column: pd.Series) -> Counter[Any]:
    return Counter({key: n for key, n in column.value_counts().items() if n})


def _incidents(rows: pd.DataFrame) -> tuple[Incident, ...]:
    rows = rows[["job_id", "model", "case", "cause", "error"]]
    return tuple(
        Incident(row.job_id, row.model, row.case, row.cause or Cause.ERROR.value, row.error)
        for row in rows.itertuples()
    )


_WHY_UNKNOWN = {
    "total_ratio": "its hidden values add up to zero",
    "spread_ratio": "its hidden values do not vary",
    "extremes_mae": "no hidden value lies in a day of several steps, 90% of them observed",
}


def require_variable_criteria(arrays: ResultArrays, preferences: Preferences) -> None:
    spelt = {plain_name(variable): variable for variable in arrays.units}
    chosen = [plain_name(name) for name in (*preferences.criteria, *preferences.weights)]
    for variable, row in filter(None, map(by_variable, preferences.variable_budgets)):
        _require(arrays, variable, row)
    for variable, row in filter(None, map(by_variable, chosen)):
        _require(arrays, spelt.get(variable, variable), row)


def how_to_score(models: Iterable[str]) -> str:
    retry = either(
        python="`sweep.retry(finished=True)`",
        command_line="`gapfarm retry SWEEP --finished`",
        page="`gapfarm retry`, told to run finished jobs,",
    )
    return (
        f"results of {', '.join(models)} were stored before gapfarm scored bias, totals, spreads "
        f"and extremes; {retry} runs them again"
    )


def _require(arrays: ResultArrays, variable: str, row: Criterion) -> None:
    name = row.of(variable)
    if variable not in arrays.units and variable in STANDARD:
        raise InputError(
            f"{name} is unknown: the sweep scored only {', '.join(arrays.units)}; "
            f"name {variable} in its `variables`, and run it again"
        )
    if variable not in arrays.units:
        raise InputError(unknown("variable", variable, arrays.units))
    if row.name == "total_ratio" and variable not in SKEWED:
        raise InputError(
            f"a ratio of totals is only for {', '.join(SKEWED)}, which count up from zero; "
            f"for {variable}, use its bias"
        )
    if unscored := arrays.unscored():
        raise InputError(f"{name} is unknown: {how_to_score(unscored)}")
    if not arrays.fractions[variable, row.name][..., 1].any():
        raise InputError(f"{name} is unknown: {_WHY_UNKNOWN[row.name]}")
