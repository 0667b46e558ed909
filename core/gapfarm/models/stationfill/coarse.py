"""Long gaps in a fine record are filled on block means: its minutes cannot be recovered anyway."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.models.interface import Inputs
from gapfarm.models.stationfill.context import Context
from gapfarm.models.stationfill.gaps import block_means
from gapfarm.models.stationfill.long import LongGaps

BLOCK_S = 900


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
            neighbours=block_means(self.record.neighbours, self.size),
            calendar=block_means(self.record.calendar, self.size),
            step_s=self.step_s,
        )
        return Context.of(blocks)

    def long_gaps(self, index: int) -> LongGaps | None:
        """The predictor of a variable, unless it is empty or constant."""
        column = self.values[:, index]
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
