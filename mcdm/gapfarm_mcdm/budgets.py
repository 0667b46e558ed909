"""Which models break the user's budgets. A budget must hold at every station."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gapfarm.errors import InputError, unknown
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.matrix import UNITS, Matrix
from gapfarm_mcdm.preferences import Preferences


@dataclass(frozen=True)
class Breach:
    model: str
    what: str
    """A criterion, or the variable whose MAE is too high."""
    value: float
    limit: float
    unit: str
    station: str | None


def breaches_in_matrix(figures: Matrix, preferences: Preferences) -> list[Breach]:
    if preferences.error_budgets:
        raise InputError("a matrix has no errors by variable; limit its MAE with --max-mae")
    return list(_over(figures, _limits(figures, preferences), None))


def breaches_in_sweep(evidence: Evidence, preferences: Preferences) -> list[Breach]:
    """Each model's worst breach of each budget."""
    limits = _limits(evidence.means(), preferences)
    for variable in preferences.error_budgets:
        if variable not in evidence.units:
            raise InputError(unknown("variable", variable, evidence.units))
    found: list[Breach] = []
    for station in evidence.stations if limits or preferences.error_budgets else ():
        local = evidence.at_station(station)
        found += _over(_demands(local), limits, station)
        for variable, limit in preferences.error_budgets.items():
            own, unit = local.of_variable(variable, in_units=True), local.units[variable] or ""
            over = _over(own.means(), {"mae": limit}, station) if own.cases else ()
            found += [replace(breach, what=variable, unit=unit) for breach in over]
    rising = sorted(found, key=lambda breach: breach.value)
    return list({(breach.model, breach.what): breach for breach in rising}.values())


def _demands(local: Evidence) -> Matrix:
    """Means over the cases, but for memory, where running out once is enough."""
    demands = local.means()
    if "ram_mb" in demands.criteria:
        demands.column("ram_mb")[:] = local.figures["ram_mb"].max(axis=1)
    return demands


def _limits(figures: Matrix, preferences: Preferences) -> dict[str, float]:
    limits = {preferences.criterion(name): limit for name, limit in preferences.budgets.items()}
    for name in limits:
        if name not in figures.criteria:
            raise InputError(f"{name} was not measured, so a budget for it cannot be checked")
    return limits


def _over(figures: Matrix, limits: Mapping[str, float], station: str | None) -> Iterator[Breach]:
    for what, limit in limits.items():
        for model, value in zip(figures.models, figures.column(what).tolist(), strict=True):
            if value > limit:
                yield Breach(model, what, value, limit, UNITS[what], station)
