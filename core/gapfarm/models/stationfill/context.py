"""The features from which a long gap is predicted: what the other columns say about each row.

They are those columns' level, trend and roughness, each over several lengths of time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.cores import side_by_side
from gapfarm.models.interface import Inputs
from gapfarm.models.numerics import moving_mean, soften
from gapfarm.models.stretches import Brackets, daily_cycle, group_rows, interpolate

Singles = NDArray[np.float32]

ABSENT_HOURS = 3
"""A variable's stand-in is not data in a longer gap, nor a neighbour's farther from a reading."""
TWINS = 0.6
"""The correlation of hourly changes from which one variable says much of what another does."""
FADE_HOURS = 48
WIND = ("wind_sin", "wind_cos")
MOST_NEIGHBOURS, BEST_NEIGHBOURS = 5, 4
"""Of more neighbours with one variable, only the best are described, and a blend of them all."""
RELEVANCE = (4.0,) * 4 + (1.0,) * 11
"""Of the features that describe one signal: the present counts most."""
CALENDAR_RELEVANCE = (8.0, 8.0, 0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Context:
    """Features of every row, and the sources they come from.

    The sources are each variable, in order, and then the neighbours as one.
    """

    features: NDArray[np.float16]
    """Features × rows, standardised. They are most of a long record's memory."""
    relevance: Floats
    """Each feature's weight before any is learnt."""
    needs: Bools
    """Features × sources: what each feature is computed from. The calendar needs nothing."""
    own_absent: Bools
    """Rows × variables."""
    twins: Bools
    """Variables × variables."""
    neighbours: Floats
    """Rows × columns, with their gaps filled."""
    neighbour_variables: tuple[str, ...]
    neighbours_absent: Bools
    is_cut: bool
    """Whether only some of the neighbours are described."""

    @classmethod
    def of(cls, record: Inputs) -> "Context":
        values, names, step_s = record.values, record.variables, record.step_s
        hour, sources = rows_per_hour(step_s), np.eye(len(names) + 1, dtype=bool)
        own = side_by_side(lambda column: stand_in(column, step_s), values.T)
        signals = list(zip(own, sources, strict=False))
        neighbours = _complete(record.neighbours, record.neighbour_variables, step_s)
        telling = _telling(neighbours, record)
        signals += [(column, sources[-1]) for column in telling]
        if set(WIND) <= set(names):
            east, north = (names.index(name) for name in WIND)
            signals.append((np.hypot(own[east], own[north]), sources[east] | sources[north]))
        relevance = np.array(RELEVANCE * len(signals) + CALENDAR_RELEVANCE)
        needs = np.zeros((len(relevance), len(sources)), dtype=bool)
        needs[: -len(CALENDAR_RELEVANCE)] = [each for _, each in signals for _ in RELEVANCE]
        features = np.empty((len(relevance), len(values)), dtype=np.float16)

        def describe(number: int) -> None:
            is_signal = number < len(signals)
            described = _describe(signals[number][0], hour) if is_signal else record.calendar.T
            for row, feature in enumerate(described, number * len(RELEVANCE)):
                features[row] = _standardise(feature)

        side_by_side(describe, range(len(signals) + 1))
        away = chain(
            (Brackets.of(seen).length for seen in np.isfinite(values).T),
            (Brackets.of(seen).distance for seen in np.isfinite(record.neighbours).T),
        )
        absent = np.column_stack([each > ABSENT_HOURS * hour for each in away])
        own_absent, neighbours_absent = np.split(absent, [len(names)], axis=1)
        changes = np.diff([column[:: int(hour)] for column in own])
        changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
        return cls(
            features=features,
            relevance=relevance,
            needs=needs,
            own_absent=own_absent,
            twins=np.abs(changes @ changes.T) > TWINS,
            neighbours=neighbours,
            neighbour_variables=record.neighbour_variables,
            neighbours_absent=neighbours_absent,
            is_cut=len(telling) < neighbours.shape[1],
        )

    def absent_for(self, name: str) -> Bools:
        """Rows × sources. Neighbours that measure this variable count only while they do."""
        telling = self._columns_of(name) or slice(None)
        return np.column_stack([self.own_absent, self.neighbours_absent[:, telling].all(axis=1)])

    def around(self, name: str) -> Floats:
        return self.neighbours[:, self._columns_of(name)]

    def _columns_of(self, name: str) -> list[int]:
        return [i for i, other in enumerate(self.neighbour_variables) if other == name]

    def usable(self, sources: Bools) -> Ints:
        """The features that need no more than `sources`."""
        return np.flatnonzero(~self.needs[:, ~sources].any(axis=1))


def rows_per_hour(step_s: int) -> float:
    """Time scales are stated in hours; for a record coarser than hourly, read them as steps."""
    return max(3600 / step_s, 1.0)


def stand_in(column: Floats, step_s: int) -> Floats:
    """The column with each gap bridged: the daily cycle, and the ends' anomalies fading into it."""
    cycle = daily_cycle(column, step_s)
    distance = Brackets.of(np.isfinite(column)).distance / rows_per_hour(step_s)
    return cycle + interpolate(column - cycle) * np.exp(-distance / FADE_HOURS)


def _complete(neighbours: Floats, names: tuple[str, ...], step_s: int) -> Floats:
    """Neighbours with their gaps filled from one another, as a Gaussian conditional mean."""
    if not neighbours.size:
        return neighbours
    cycles = np.column_stack([daily_cycle(column, step_s) for column in neighbours.T])
    anomalies = np.column_stack([stand_in(column, step_s) for column in neighbours.T])
    anomalies -= cycles
    away = np.column_stack([Brackets.of(seen).distance for seen in np.isfinite(neighbours).T])
    # A brief gap still counts as data, so only the same variable next door may take its place.
    # Its own ends know its pressure to a hectopascal, where humidity and wind may err by ten.
    has_a_like = (away <= 1) @ np.equal.outer(names, names)
    far = (away > 1) & (has_a_like | (away > ABSENT_HOURS * rows_per_hour(step_s)))
    covariance = anomalies.T @ anomalies / len(anomalies) + 1e-3 * np.eye(far.shape[1])
    precision = np.linalg.inv(covariance)
    for missing, rows in group_rows(far):
        if missing.any() and not missing.all():
            # In terms of the precision, the system is only as large as what is missing.
            slopes = -np.linalg.solve(
                precision[missing][:, missing], precision[missing][:, ~missing]
            )
            anomalies[np.ix_(rows, missing)] = anomalies[np.ix_(rows, ~missing)] @ slopes.T
    anomalies += cycles
    return anomalies


def _telling(neighbours: Floats, record: Inputs) -> list[Floats]:
    """The neighbours' columns that are worth describing. Many of one variable say much the same."""
    names, columns = np.array(record.neighbour_variables), dict(enumerate(neighbours.T))
    for name, own in zip(record.variables, record.values.T, strict=True):
        alike, seen = np.flatnonzero(names == name), np.flatnonzero(np.isfinite(own))
        if len(alike) > MOST_NEIGHBOURS and len(seen) > len(alike):
            others = neighbours[:, alike]
            anomalies = np.array([c - daily_cycle(c, record.step_s) for c in (own, *others.T)])
            mine, theirs = anomalies[0, seen], anomalies[1:, seen]
            likeness = theirs @ mine / (np.linalg.norm(theirs, axis=1) + 1e-9)
            best = others.T[np.argsort(-likeness)[:BEST_NEIGHBOURS]]
            for index in alike.tolist():
                del columns[index]
            columns |= dict(zip(alike, [regression(own, others, seen), *best], strict=False))
    return [columns[index] for index in sorted(columns)]


def regression(column: Floats, others: Floats, rows: Ints) -> Floats:
    """The column as a weighted sum of the others at every row, fitted at `rows`."""
    centred = others - others[rows].mean(axis=0)
    gram = centred[rows].T @ centred[rows] + 0.02 * len(rows) * np.eye(others.shape[1])
    return centred @ np.linalg.solve(gram, centred[rows].T @ column[rows])


def _describe(signal: Floats, hour: float) -> Iterator[Floats]:
    """Features of one signal, in the order of `RELEVANCE`: its present, course and roughness."""

    def around(series: Floats, hours: float) -> Floats:
        return moving_mean(series, int(hours * hour) // 2 * 2 + 1)

    def size(series: Floats, hours: float) -> Floats:
        return np.sqrt(np.abs(around(np.abs(series), hours)))

    past = {hours: _fading_mean(signal, hours * hour) for hours in (3, 12, 48)}
    future = {hours: _fading_mean(signal[::-1], hours * hour)[::-1] for hours in (3, 12)}
    day, jitter = around(signal, 24), signal - moving_mean(signal, 3)
    yield from (signal, around(signal, 3), day, signal - day)
    yield from (around(signal, 72), *past.values(), *future.values())
    yield from (future[hours] - past[hours] for hours in future)
    yield from (size(jitter, 3), size(jitter, 12), size(signal - day, 24))


def _fading_mean(signal: Floats, rows: float) -> Floats:
    """The exponential moving average mₜ = k·mₜ₋₁ + (1 − k)·xₜ, as a bidiagonal system."""
    keep = np.exp(-1 / rows)
    bands = np.full((2, len(signal)), -keep, order="F")  # The diagonal is taken for ones.
    return signal[0] + blas.dtbsv(1, bands, (1 - keep) * (signal - signal[0]), lower=1, diag=1)


def _standardise(feature: Floats) -> Singles:
    z = (feature - feature.mean()).astype(np.float32)
    return soften(z / max(np.sqrt(z @ z / len(z)), np.float32(1e-3)))
