"""The price rule, which makes the recommendation: budgets first, then error against cost.

A model that breaks a budget is out, in a ranking and a race alike. Among the rest, ten times the
cost must earn about `price` less error: at a price of 10%, a model that takes 100 s beats one that
takes 10 s only if its error is about a tenth lower. A score uses one model's own figures only, so
no other model can change the order of two.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from gapfarm.criteria import CRITERIA, DEFAULT_PRICE, MAX_PRICE, by_variable
from gapfarm.errors import InputError, unknown
from gapfarm.wording import argument
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.results.by_case import ResultArrays


def score(mae: float, cost: float, price: float = DEFAULT_PRICE, floor: float = 1.0) -> float:
    """The error, marked up by `price` for each tenfold of cost above `floor`. Lowest wins."""
    return mae * (1 + price) ** decades(cost, floor)


def decades(cost: float, floor: float) -> float:
    return math.log10(max(cost / floor, 1))


@dataclass(frozen=True)
class PriceRange:
    """The prices at which a pick holds, and the models that take over at either end."""

    low: float
    high: float | None
    """None when no price that can be asked for is high enough to unseat the pick."""
    below: str | None
    above: str | None


def holding_range(pick: str, offers: Mapping[str, tuple[float, float]], floor: float) -> PriceRange:
    """Solve for the prices at which `pick` has the lowest score. An offer is (MAE, cost)."""
    own_mae, own_cost = offers[pick]
    dearer, cheaper = [], []
    for rival, (mae, cost) in offers.items():
        extra = decades(cost, floor) - decades(own_cost, floor)
        if extra > 0 and 0 < mae < own_mae:
            dearer.append((math.log(own_mae / mae) / extra, rival))
        elif extra < 0 and own_mae > 0 and mae > 0:
            cheaper.append((math.log(own_mae / mae) / extra, rival))
    # Each entry is log(1 + price) where the two scores cross.
    low, below = max(dearer, default=(0.0, None))
    high, above = min(cheaper, default=(math.inf, None))
    if high > math.log1p(MAX_PRICE):
        return PriceRange(math.expm1(low), None, below, None)
    return PriceRange(math.expm1(low), math.expm1(high), below, above)


@dataclass(frozen=True)
class Breach:
    model: str
    what: str
    """A criterion, or the variable whose MAE is too high."""
    value: float
    limit: float
    unit: str
    station: str | None


def find_breach(
    model: str, criterion: str, limit: float, readings: Iterable[tuple[str | None, float]]
) -> Breach | None:
    """A budget must hold at every station. Each reading is a job's station and value."""
    row = CRITERIA[criterion]
    by_station = defaultdict(list)
    for station, value in readings:
        by_station[station].append(value)
    demands = {
        station: max(map(row.judged, values)) if row.peak else row.judged(fmean(values))
        for station, values in by_station.items()
    }
    over = [station for station, demand in demands.items() if demand > limit]
    if not over:
        return None
    worst = max(reversed(over), key=demands.__getitem__)
    return Breach(model, criterion, demands[worst], limit, row.symbol, worst)


def breaches_in_matrix(matrix: Matrix, preferences: Preferences) -> list[Breach]:
    if preferences.error_budgets or preferences.variable_budgets:
        raise InputError(
            f"a matrix has no errors by variable; limit its MAE with {argument('max_mae')}"
        )
    found = []
    for name, limit in preferences.limits.items():
        if name not in matrix.criteria:
            raise InputError(f"{name} was not measured, so a budget for it cannot be checked")
        for model in matrix.models:
            found.append(find_breach(model, name, limit, [(None, matrix.row(model)[name])]))
    return list(filter(None, found))


def breaches_in_sweep(arrays: ResultArrays, preferences: Preferences) -> list[Breach]:
    """Each model's worst breach of each budget."""
    found = []
    for name, limit in preferences.limits.items():
        arrays.require(name, "a budget for it cannot be checked")
        over = _breaches(_with_fill_overhead(arrays) if name == "ram_mb" else arrays, name, limit)
        measured_once = preferences.as_deployed and CRITERIA[name].kind == "cost"
        found += [replace(breach, station=None) for breach in over] if measured_once else over
    for variable, limit in preferences.error_budgets.items():
        if variable not in arrays.error_units:
            raise InputError(unknown("variable", variable, arrays.error_units))
        unit = arrays.error_units[variable] or ""
        over = _breaches(arrays.of_variable(variable, in_units=True), "mae", limit)
        found += [replace(breach, what=variable, unit=unit) for breach in over]
    for name, limit in preferences.variable_budgets.items():
        found += _variable_breaches(arrays, name, limit)
    return sorted(found, key=lambda breach: breach.value)


def _with_fill_overhead(arrays: ResultArrays) -> ResultArrays:
    """A model is of no use on a board that has room for it, but not for the fill that runs it."""
    overhead = [arrays.fill_overhead_mb.get(case.station, 0) for case in arrays.cases]
    return replace(arrays, metrics={"ram_mb": arrays.metrics["ram_mb"] + overhead})


def _breaches(arrays: ResultArrays, criterion: str, limit: float) -> list[Breach]:
    stations = [case.station for case in arrays.cases]
    found = (
        find_breach(model, criterion, limit, zip(stations, values, strict=True))
        for model, values in zip(arrays.models, arrays.metrics[criterion].tolist(), strict=True)
    )
    return list(filter(None, found))


def _variable_breaches(arrays: ResultArrays, name: str, limit: float) -> Iterator[Breach]:
    """A station with no rain in its gaps has no ratio, yet rain made up there must count.

    So the budget must hold for the stations together too.
    """
    parts = by_variable(name)
    if parts is None or (parts[0], parts[1].name) not in arrays.fractions:
        return
    variable, row = parts
    unit = "" if row.is_ratio else arrays.units[variable] or ""
    places = [*((each, arrays.at_station(each)) for each in arrays.stations), (None, arrays)]
    demands = np.array([row.judged(local.pooled(variable, row.name)) for _, local in places])
    for model, own in zip(arrays.models, np.nan_to_num(demands).round(12).T, strict=True):
        if own.max() > limit:
            yield Breach(model, name, float(own.max()), limit, unit, places[own.argmax()][0])


TIE_SHARE = 0.05
"""A rival is tied with the pick if it scores as well in this share of the bootstrap's draws."""


@dataclass(frozen=True)
class RankedModel:
    model: str
    metrics: dict[str, float]
    """By criterion: the means over the cases."""
    breaches: tuple[Breach, ...] = ()
    score: float | None = None
    """By the price rule. None for a matrix that lacks the error or the cost."""
    mae_interval: tuple[float, float] | None = None
    win_share: float | None = None
    beats_pick_share: float | None = None
    """Of the bootstrap's draws. None without intervals, and for a model over budget."""
    more_repeats: int | None = None
    """How many would settle its tie with the pick. None if it is not tied, or too close."""


@dataclass(frozen=True)
class PriceRanking:
    models: tuple[RankedModel, ...] = ()
    """Best first, with those over budget last."""

    @property
    def fitting(self) -> list[RankedModel]:
        """The models that are within the budgets."""
        return [each for each in self.models if not each.breaches]

    @property
    def pick(self) -> RankedModel | None:
        return next((each for each in self.fitting if each.score is not None), None)

    @property
    def winner(self) -> str | None:
        return self.pick.model if self.pick else None

    @property
    def tied(self) -> tuple[str, ...] | None:
        """None where ties cannot be known."""
        if self.pick is None or self.pick.win_share is None:
            return None
        rivals = self.models[1:]
        return tuple(each.model for each in rivals if (each.beats_pick_share or 0) >= TIE_SHARE)

    def of(self, model: str) -> RankedModel:
        return next(each for each in self.models if each.model == model)


def rank_by_price(
    matrix: Matrix, breaches: Sequence[Breach], preferences: Preferences
) -> PriceRanking:
    """Equal scores go to the cheaper model and then by name, so the field never decides."""
    cost, price, floor = preferences.cost, preferences.price_share, preferences.cost_floor
    priced = {"mae", cost} <= set(matrix.criteria)
    models = []
    for model in matrix.models:
        row = matrix.row(model)
        models.append(
            RankedModel(
                model=model,
                metrics=row,
                breaches=tuple(breach for breach in breaches if breach.model == model),
                score=score(row["mae"], row[cost], price, floor) if priced else None,
            )
        )
    if priced:
        models.sort(key=lambda m: (bool(m.breaches), m.score, m.metrics[cost], m.model))
    return PriceRanking(tuple(models))


def rank_means(arrays: ResultArrays, preferences: Preferences) -> PriceRanking:
    """Of the models that have all of these cases."""
    arrays = arrays.complete()
    if not arrays.models:
        return PriceRanking()
    arrays.require(preferences.cost, "it cannot be priced")
    return rank_by_price(arrays.means(), breaches_in_sweep(arrays, preferences), preferences)
