"""What the other columns say about each row: their level, trend and roughness at several scales."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_banded
from scipy.ndimage import uniform_filter1d

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.models.interface import Inputs
from gapfarm.models.stationfill.gaps import Brackets, daily_cycle, group_rows, interpolate
from gapfarm.models.stationfill.warp import soften

Singles = NDArray[np.float32]

ABSENT_HOURS = 3
"""A variable's stand-in is not data in a longer gap, nor a neighbour's farther from a reading."""
TWINS = 0.6
"""The correlation of hourly changes from which one variable says much of what another does."""
FADE_HOURS = 48
WIND = ("wind_sin", "wind_cos")


@dataclass(frozen=True, eq=False)
class Context:
    """Features of every row, and the sources they come from.

    The sources are each variable, in order, and then the neighbours as one.
    """

    features: Singles
    """Rows × features, standardised."""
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

    @classmethod
    def of(cls, record: Inputs) -> "Context":
        values, names, step_s = record.values, record.variables, record.step_s
        hour, sources = rows_per_hour(step_s), np.eye(len(names) + 1, dtype=bool)
        own = [stand_in(column, step_s) for column in values.T]
        signals = list(zip(own, sources, strict=False))
        neighbours = _complete(record.neighbours, step_s)
        signals += [(column, sources[-1]) for column in neighbours.T]
        if set(WIND) <= set(names):
            east, north = (names.index(name) for name in WIND)
            signals.append((np.hypot(own[east], own[north]), sources[east] | sources[north]))
        described = [
            (_standardise(feature), relevance, needs)
            for signal, needs in signals
            for feature, relevance in _describe(signal, hour)
        ]
        nothing = np.zeros(len(sources), dtype=bool)
        described += [
            (_standardise(column), relevance, nothing)
            for column, relevance in zip(record.calendar.T, (8.0, 8.0, 0.5, 0.5), strict=True)
        ]
        features, relevance, needs = (np.array(part) for part in zip(*described, strict=True))
        away = [Brackets.of(seen).length for seen in np.isfinite(values).T]
        away += [Brackets.of(seen).distance for seen in np.isfinite(record.neighbours).T]
        absent = np.column_stack(away) > ABSENT_HOURS * hour
        own_absent, neighbours_absent = np.split(absent, [len(names)], axis=1)
        changes = np.diff(np.array(own)[:, :: int(hour)])
        changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
        return cls(
            features=features.T,
            relevance=relevance,
            needs=needs,
            own_absent=own_absent,
            twins=np.abs(changes @ changes.T) > TWINS,
            neighbours=neighbours,
            neighbour_variables=record.neighbour_variables,
            neighbours_absent=neighbours_absent,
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


def _complete(neighbours: Floats, step_s: int) -> Floats:
    """Neighbours with their gaps filled from one another, as a Gaussian conditional mean."""
    if not neighbours.size:
        return neighbours
    cycles = np.column_stack([daily_cycle(column, step_s) for column in neighbours.T])
    anomalies = np.column_stack([stand_in(column, step_s) for column in neighbours.T]) - cycles
    far = np.column_stack([Brackets.of(seen).distance > 1 for seen in np.isfinite(neighbours).T])
    covariance = anomalies.T @ anomalies / len(anomalies) + 1e-3 * np.eye(far.shape[1])
    for missing, rows in group_rows(far):
        if missing.any() and not missing.all():
            slopes = np.linalg.solve(
                covariance[~missing][:, ~missing], covariance[~missing][:, missing]
            )
            anomalies[np.ix_(rows, missing)] = anomalies[np.ix_(rows, ~missing)] @ slopes
    return cycles + anomalies


def _describe(signal: Floats, hour: float) -> list[tuple[Floats, float]]:
    """Features of one signal, each with its relevance: the present counts most."""

    def around(series: Floats, hours: float) -> Floats:
        return uniform_filter1d(series, int(hours * hour) // 2 * 2 + 1)

    def size(series: Floats, hours: float) -> Floats:
        return np.sqrt(np.abs(around(np.abs(series), hours)))

    past = {hours: _fading_mean(signal, hours * hour) for hours in (3, 12, 48)}
    future = {hours: _fading_mean(signal[::-1], hours * hour)[::-1] for hours in (3, 12)}
    day, jitter = around(signal, 24), signal - uniform_filter1d(signal, 3)
    present = [signal, around(signal, 3), day, signal - day]
    course = [around(signal, 72), *past.values(), *future.values()]
    course += [future[hours] - past[hours] for hours in future]
    roughness = [size(jitter, 3), size(jitter, 12), size(signal - day, 24)]
    return [(feature, 4.0) for feature in present] + [(f, 1.0) for f in course + roughness]


def _fading_mean(signal: Floats, rows: float) -> Floats:
    """The exponential moving average mₜ = k·mₜ₋₁ + (1 − k)·xₜ, as a bidiagonal system."""
    keep = np.exp(-1 / rows)
    bands = np.outer([1, -keep], np.ones(len(signal)))
    return signal[0] + solve_banded((1, 0), bands, (1 - keep) * (signal - signal[0]))


def _standardise(feature: Floats) -> Singles:
    return soften((feature - feature.mean()) / max(feature.std(), 1e-3)).astype(np.float32)
