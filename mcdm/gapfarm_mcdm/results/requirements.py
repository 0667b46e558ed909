"""Refuses a variable's criterion or budget that the results cannot answer, and says why."""

from collections.abc import Iterable

from gapfarm.criteria import Criterion, by_variable
from gapfarm.data.variables import SKEWED, STANDARD
from gapfarm.errors import InputError, unknown
from gapfarm.wording import either
from gapfarm_mcdm.matrix import plain_name
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.results.arrays import ResultArrays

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
