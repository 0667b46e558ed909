"""Short gaps: a straight line, and a correction learnt by rehearsing on observed cells.

A rehearsal takes an observed cell, pretends that it lies in a gap, and asks how far it is from the
line between the gap's ends. A median regression explains that by how the other columns bend over
the same rows, and by the column's own course outside the gap. No correction at all is among the
candidates, so the result is worse than the line only by sampling error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.models.stationfill.gaps import Brackets, daily_cycle

LONGEST_S = 3 * 3600
LONGEST_STEPS = 8
"""A gap is short if it is within either limit."""
REHEARSALS = 4000
FEWEST_OBSERVATIONS = 30
FLANKS = (1, 3, 12)
"""Widths, in rows, of the means taken on each side of a gap."""
ROUGHNESS_ROWS = 8
BATCH = 50_000


@dataclass(frozen=True, eq=False)
class GapCells:
    """Rows, each with the observed rows that close its gap, real or pretended."""

    rows: Ints
    before: Ints
    after: Ints

    def __getitem__(self, which: Ints | slice) -> "GapCells":
        return GapCells(self.rows[which], self.before[which], self.after[which])

    @property
    def length(self) -> Ints:
        return self.after - self.before - 1

    @property
    def progress(self) -> Floats:
        return (self.rows - self.before) / (self.after - self.before)

    def line(self, columns: Floats) -> Floats:
        first, last = columns[self.before].T, columns[self.after].T
        return (first + (last - first) * self.progress).T

    def bend(self, columns: Floats) -> Floats:
        return columns[self.rows] - self.line(columns)


class Surroundings:
    """What is known around a gap in one column. Nothing inside the gap is read from that column."""

    def __init__(self, lines: Floats, index: int, cycle: Floats) -> None:
        self.lines, self.index, self.cycle = lines, index, cycle
        self.own = np.ascontiguousarray(lines[:, index])
        changes = np.abs(np.diff(self.own, prepend=self.own[0]))
        self.sums = np.concatenate([[0], np.cumsum(self.own)])
        self.change_sums = np.concatenate([[0], np.cumsum(changes)])
        self.usual_change = changes.mean()

    def clues(self, cells: GapCells) -> Floats:
        line, progress = cells.line(self.own), cells.progress
        middle = (self.own[cells.before] + self.own[cells.after]) / 2
        own = [cells.bend(self.cycle), middle - line]
        for width in FLANKS:
            left = _mean(self.sums, cells.before - width, cells.before) - line
            right = _mean(self.sums, cells.after + 1, cells.after + 1 + width) - line
            own += [left + right, (right - left) * (2 * progress - 1)]
        return np.column_stack([np.delete(cells.bend(self.lines), self.index, axis=1), *own])

    def spread(self, cells: GapCells) -> Floats:
        """The error to expect, up to a factor: a Brownian bridge as rough as the gap's flanks."""
        left = _mean(self.change_sums, cells.before + 1 - ROUGHNESS_ROWS, cells.before + 1)
        right = _mean(self.change_sums, cells.after + 1, cells.after + 1 + ROUGHNESS_ROWS)
        bridge = (cells.rows - cells.before) * (1 - cells.progress)
        return (left + right + self.usual_change / 2) * np.sqrt(bridge)


def _mean(sums: Floats, start: Ints, stop: Ints) -> Floats:
    """Means of rows `start:stop` from running sums, cut to the record but never to nothing."""
    start = np.clip(start, 0, len(sums) - 2)
    stop = np.clip(stop, start + 1, len(sums) - 1)
    return (sums[stop] - sums[start]) / (stop - start)


def short_gaps(column: Floats, step_s: int) -> GapCells:
    """The cells that this method fills: none, if there is too little to rehearse on."""
    seen = np.isfinite(column)
    brackets = Brackets.of(seen)
    rows = np.flatnonzero(~seen & brackets.closed & (seen.sum() >= FEWEST_OBSERVATIONS))
    gaps = GapCells(rows, brackets.before[rows], brackets.after[rows])
    return gaps[np.flatnonzero(gaps.length <= max(LONGEST_STEPS, LONGEST_S // step_s))]


def fill(
    column: Floats, first: int, lines: Floats, index: int, step_s: int, rng: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Batches of rows in short gaps from row `first` on, with lower bound, value and upper bound.

    `lines` holds all columns, interpolated, with this one at `index`.
    """
    gaps = short_gaps(column, step_s)
    gaps = gaps[np.flatnonzero(gaps.rows >= first)]
    around = Surroundings(lines, index, daily_cycle(column, step_s))
    if not around.usual_change:
        return
    brackets, limits = Brackets.of(np.isfinite(column)), (around.own.min(), around.own.max())
    octaves = np.ceil(np.log2(gaps.length))
    for octave in np.unique(octaves):
        alike = gaps[np.flatnonzero(octaves == octave)]
        weights, factor = _learn(around, _rehearsals(alike, brackets, rng), 2**octave)
        for start in range(0, len(alike.rows), BATCH):
            cells = alike[start : start + BATCH]
            value = cells.line(around.own) + around.clues(cells) @ weights
            band = value[:, None] + np.outer(factor * around.spread(cells), [-1, 0, 1])
            yield cells.rows, np.clip(band, *limits)


def _rehearsals(gaps: GapCells, brackets: Brackets, rng: np.random.Generator) -> GapCells:
    """Gaps shaped like `gaps` around observed cells, widened to the next observations."""
    seen = np.flatnonzero(brackets.before == brackets.after)
    rows = rng.choice(seen[1:-1], 4 * REHEARSALS)
    shapes = gaps[rng.integers(len(gaps.rows), size=len(rows))]
    before = brackets.before[np.maximum(rows + shapes.before - shapes.rows, seen[0])]
    after = brackets.after[np.minimum(rows + shapes.after - shapes.rows, seen[-1])]
    drawn = GapCells(rows, before, after)
    widened_least = np.argsort(drawn.length - shapes.length, kind="stable")
    return drawn[widened_least[: min(REHEARSALS, len(seen))]]


def _learn(around: Surroundings, cells: GapCells, longest: float) -> tuple[Floats, float]:
    """The correction's weights, and the multiple of the spread that holds 90% of its errors."""
    clues, bend, spread = around.clues(cells), cells.bend(around.own), around.spread(cells)
    weights = np.zeros(clues.shape[1])
    # A column logged only every few rows cannot rehearse its own gaps, and keeps the line.
    if np.median(cells.length) <= 2 * longest and len(bend) >= 10 * len(weights):
        learnt = median_regression(clues, bend)
        luck = 2 * len(weights) / len(bend)  # the gain that fitting noise would show, with a margin
        if np.abs(bend - clues @ learnt).sum() < (1 - luck) * np.abs(bend).sum():
            weights = learnt
    return weights, float(np.quantile(np.abs(bend - clues @ weights) / spread, 0.9))


def median_regression(clues: Floats, target: Floats) -> Floats:
    """Least absolute deviations by reweighted least squares, starting from zero weights."""
    weights, typical = np.zeros(clues.shape[1]), np.abs(target).mean()
    if typical == 0:
        return weights
    ridge = np.diag(10 * (clues**2).mean(axis=0) / typical + 1e-9)
    for floor in typical * np.geomspace(1, 0.01, 12):
        weighted = clues.T / np.maximum(np.abs(target - clues @ weights), floor)
        weights = np.linalg.solve(weighted @ clues + ridge, weighted @ target)
    return weights
