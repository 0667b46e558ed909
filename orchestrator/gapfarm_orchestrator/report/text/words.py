"""Numbers and names as they read in a sentence."""

from collections.abc import Callable, Iterable

from gapfarm.criteria import CRITERIA
from gapfarm.durations import format_duration
from gapfarm.models import catalogue
from gapfarm_mcdm.results.by_case import Case
from gapfarm_orchestrator.report.display import format_number

UNBOUNDED = ", but too few gaps were scored to bound that"
"""What follows a figure, in place of an interval that is too wide to quote."""


def number(value: float) -> str:
    """A sentence has room for three significant digits."""
    return format_number(value, 3)


def amount(value: float, unit: str | None) -> str:
    if unit == "s":
        return format_duration(value)
    return f"{number(value)}{'' if unit == '°' else ' '}{unit or ''}".rstrip()


def metric(criterion: str, value: float) -> str:
    if criterion in CRITERIA:
        return amount(value, CRITERIA[criterion].symbol)
    return format_number(value, zeros=False)


def heading(column: str) -> str:
    return CRITERIA[column].heading if column in CRITERIA else column.capitalize()


def family_of(model: str) -> str:
    entry = catalogue.entries().get(model)
    return entry.family if entry else "other"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if abs(share) < 0.1 else f"{share:.0%}"


def is_bounded(estimate: float, interval: tuple[float, float]) -> bool:
    """Whether an error's interval is worth quoting: its top is within ten times the estimate.

    Two long gaps can give 0.38 an interval of 0.0001 to 1157, which only says that little is known.
    """
    return interval[1] <= 10 * estimate


def span(interval: tuple[float, float]) -> str:
    return f"{number(interval[0])} to {number(interval[1])}"


def listed(names: Iterable[str], most: int | None = 6) -> str:
    """Such as "A, B and C", or "A, B and 12 more"."""
    names = list(names)
    if most and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def case_name(case: Case) -> str:
    return f"{case.station}, {case.scenario}, repeat {case.repeat}"


def optional(value: float | None, form: Callable[[float], str] = number) -> str:
    return "–" if value is None else form(value)


def signed(share: float) -> str:
    return f"{share:+.1%}"


def names_cell(names: Iterable[str] | None, most: int | None = 4) -> str:
    return "unknown" if names is None else listed(names, most) or "none"
