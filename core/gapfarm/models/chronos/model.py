"""Chronos-2 as a `Model`.

It forecasts into each long gap from both of its sides, and draws a line across each short one.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from chronos import Chronos2Model, Chronos2Pipeline

from gapfarm.arrays import Floats
from gapfarm.durations import HOUR_S
from gapfarm.models.chronos import MIN_CONTEXT, weights_folder
from gapfarm.models.interface import NORMAL_90, Imputation, Inputs, Model
from gapfarm.models.stretches import Stretches

_LEVELS = [0.05, 0.5, 0.95]
_MIN_REHEARSALS, _MAX_REHEARSALS = 20, 5000


class Chronos2(Model):
    """Arrays of answers have a first axis of three: the lower bound, the fill, the upper bound."""

    def fit(self, train: Inputs) -> None:
        network = Chronos2Model.from_pretrained(weights_folder(self.params), use_safetensors=True)
        self._pipeline = Chronos2Pipeline(network.to(self.setup.device))
        # The file is mapped, and not read until it is used. That is part of loading it.
        self._forecast(np.zeros((MIN_CONTEXT, 1)), np.full((1, 1), np.nan), targets=1)

    def impute(self, target: Inputs) -> Imputation:
        longest_line = self.params["line_hours"] * HOUR_S / target.step_s
        answer = np.stack([_lines(column, longest_line) for column in target.values.T], axis=-1)
        sharing = defaultdict(list)
        for column, values in enumerate(target.values.T):
            for first, stop in _gaps(values):
                if stop - first > longest_line:
                    sharing[first, stop].append(column)
        for (first, stop), columns in sharing.items():
            table = _with_covariates(target, columns)
            forecast = self._from_both_sides(table, first, stop, targets=len(columns))
            line = answer[:, first:stop, columns]
            answer[:, first:stop, columns] = np.where(np.isnan(forecast), line, forecast)
        lower, values, upper = answer
        return Imputation(values=values, lower=lower, upper=upper)

    @property
    def n_parameters(self) -> int:
        return self._pipeline.model.num_parameters()

    def _from_both_sides(self, table: Floats, first: int, stop: int, *, targets: int) -> Floats:
        """Each side counts in proportion to its nearness. NaN where neither has enough to go on."""
        context, gap = self.params["context"], table[first:stop]
        nearness = np.linspace(1, 0, len(gap) + 2)[1:-1, None]
        total, weights = np.zeros((3, len(gap), targets)), np.zeros((len(gap), targets))
        for past, direction in ((table[:first], 1), (table[stop:][::-1], -1)):
            past = past[-context:]
            usable = np.isfinite(past[:, :targets]).sum(axis=0) >= MIN_CONTEXT
            if usable.any():
                forecast = self._forecast(past, gap[::direction], targets=targets)
                total += (forecast * nearness * usable)[:, ::direction]
                weights += (nearness * usable)[::direction]
        return total / np.where(weights > 0, weights, np.nan)

    def _forecast(self, past: Floats, future: Floats, *, targets: int) -> Floats:
        """The first `targets` columns are forecast, and the others are known covariates."""
        others = range(targets, past.shape[1])
        task = {
            "target": past[:, :targets].T.copy(),
            "past_covariates": {str(column): past[:, column].copy() for column in others},
            "future_covariates": {str(column): future[:, column].copy() for column in others},
        }
        with warnings.catch_warnings():
            # Beyond 1,024 steps it forecasts from its own forecasts, and says so each time.
            warnings.filterwarnings("ignore", "We recommend keeping prediction length")
            [quantiles], _ = self._pipeline.predict_quantiles(
                [task], prediction_length=len(future), quantile_levels=_LEVELS
            )
        return np.sort(quantiles.numpy().T, axis=0)  # The network's quantiles can cross.


def _with_covariates(target: Inputs, columns: list[int]) -> Floats:
    """These columns, the station's others, and what neighbours add.

    Time grows with each column, so a neighbour's is left out if the station has it in the gap.
    """
    others = [column for column in range(len(target.variables)) if column not in columns]
    present = {target.variables[column] for column in others}
    lent = [at for at, name in enumerate(target.neighbour_variables) if name not in present]
    return np.hstack([target.values[:, columns + others], target.neighbours[:, lent]])


def _gaps(values: Floats) -> Iterator[tuple[int, int]]:
    gaps = Stretches.where(np.isnan(values))
    return zip(gaps.start.tolist(), gaps.stop.tolist(), strict=True)


def _lines(values: Floats, longest: float) -> Floats:
    """A gap beyond `longest` keeps its line only if it cannot be forecast, and has wide bounds."""
    seen = np.flatnonzero(np.isfinite(values))
    rows = np.arange(len(values))
    line = np.interp(rows, seen, values[seen]) if len(seen) else np.zeros(len(values))
    reach, reach_of = np.isnan(values) * NORMAL_90, cache(partial(_reach, values))
    for first, stop in _gaps(values):
        if stop - first <= longest:
            reach[first:stop] = reach_of(stop - first, one_sided=first == 0 or stop == len(values))
    return np.stack([line - reach, line, line + reach])


def _reach(values: Floats, length: int, *, one_sided: bool) -> Floats:
    """For each cell of a gap this long, the error that 90% of the record's own lines are within."""
    span = length + 1
    starts = np.flatnonzero(np.isfinite(values[:-span] + values[span:]))
    starts = starts[:: 1 + len(starts) // _MAX_REHEARSALS]
    before, after = values[starts], values[starts + span]
    reach = np.full(length, NORMAL_90)
    for step in range(1, span):
        line = before + (after - before) * step / span
        errors = np.abs(after - before if one_sided else line - values[starts + step])
        if np.isfinite(errors).sum() >= _MIN_REHEARSALS:
            reach[step - 1] = np.nanquantile(errors, 0.9)
    return reach
