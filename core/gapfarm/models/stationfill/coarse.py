"""Averages a record with a short step into blocks, on which its long gaps are filled.

The single minutes of a long gap cannot be recovered anyway.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.cores import side_by_side
from gapfarm.data.variables import SHORTWAVE
from gapfarm.models.clearness import Clearness
from gapfarm.models.interface import Inputs
from gapfarm.models.stationfill.context import Context
from gapfarm.models.stationfill.long import LongGaps
from gapfarm.models.stretches import block_means

T = TypeVar("T")
R = TypeVar("R")
BLOCK_S = 900
_STEADY_NIGHTS = 0.05
"""Sunlight varies by night by less than this share of how it varies in all."""


class Coarse:
    """A record in blocks of up to a quarter of an hour, or of one row if its step is longer."""

    def __init__(self, record: Inputs) -> None:
        self.record = record
        self.size = max(BLOCK_S // record.step_s, 1)
        self.step_s = self.size * record.step_s
        self.values = block_means(record.values, self.size)

    @cached_property
    def context(self) -> Context:
        blocks = replace(
            self.record,
            values=self.values,
            neighbours=self._neighbours(),
            calendar=block_means(self.record.calendar, self.size),
            step_s=self.step_s,
        )
        return Context.of(blocks)

    @cached_property
    def _sunlight(self) -> Floats:
        return block_means(self.record.sunlight, self.size)

    @cached_property
    def _clearness(self) -> Clearness | None:
        if not len(self.record.sunlight):
            return None
        above_air, dark = self._sunlight.T
        light = self.values[:, self.record.variables.index(SHORTWAVE)] - dark
        return Clearness.of(light, above_air)

    def _by_clearness(self, index: int) -> Clearness | None:
        return self._clearness if self.record.variables[index] == SHORTWAVE else None

    def _neighbours(self) -> Floats:
        """Where shortwave is filled as a share of the usual light, theirs is given so too.

        It is known by its course and not by its name, since a reference may call it anything.
        """
        columns = block_means(self.record.neighbours, self.size).copy()
        for column in columns.T if self._clearness else ():
            above_air, seen = self._sunlight[:, 0], np.isfinite(column)
            nights = column[seen & (above_air == 0)]
            if len(nights) and np.std(nights) < _STEADY_NIGHTS * np.std(column[seen]):
                light = column - np.median(nights)
                if own := Clearness.of(light, above_air):
                    column[:] = own.share_throughout(light)
        return columns

    def side_by_side(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For work that needs the `context`, which is made first so that the threads share one."""
        return side_by_side(work, items) if items and self.context else []

    def long_gaps(self, index: int) -> LongGaps | None:
        """The predictor of a variable, unless it is empty or constant."""
        column = self.values[:, index]
        if clearness := self._by_clearness(index):
            column = clearness.share(column - self._sunlight[:, 1])
        if len(np.unique(column[np.isfinite(column)])) < 2:
            return None
        return LongGaps(column, index, self.record.variables[index], self.context, self.step_s)

    def blocks(self, rows: Ints) -> Ints:
        return np.unique(rows // self.size)

    def refine(self, index: int, rows: Ints, band: Floats) -> Floats:
        """The band at `rows`, from the band at their `blocks`.

        The value runs through the middles of empty blocks and meets the observed rows at each end.
        The bounds widen by how far single rows stray from their block's mean.
        """
        if clearness := self._by_clearness(index):
            blocks = self.blocks(rows)
            # No share was learnt under a low sun, where the light may be none or twice the usual.
            band = np.where(clearness.is_day[blocks, None], band, band * [0, 1, 2])
            band = band * clearness.usual[blocks, None] + self._sunlight[blocks, 1:]
        if self.size == 1:
            return band
        column, means, blocks = (
            self.record.values[:, index],
            self.values[:, index],
            self.blocks(rows),
        )
        seen, empty = np.flatnonzero(np.isfinite(column)), np.isnan(means[blocks])
        middles = blocks * self.size + (self.size - 1) / 2
        knots = np.concatenate([seen, middles[empty]], dtype=np.float64)
        order = np.argsort(knots, kind="stable")
        value = np.interp(rows, knots[order], np.concatenate([column[seen], band[empty, 1]])[order])
        stray = np.quantile(np.abs(column[seen] - means[seen // self.size]), 0.9)
        below, above = (np.interp(rows, middles, side) for side in np.diff(band).T)
        return np.column_stack(
            [value - np.hypot(below, stray), value, value + np.hypot(above, stray)]
        )
