"""Short gaps: a straight line, and a correction learnt by rehearsing on observed cells.

A rehearsal takes an observed cell, pretends that it lies in a gap, and asks how far it is from the
line between the gap's ends. A median regression explains that by how the other columns bend over
the same rows, and by the column's own course outside the gap. No correction at all is among the
candidates, so the result is worse than the line only by sampling error. Each rehearsal copies a
real gap, and is denied the columns that are missing there.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.variables import kind_of
from gapfarm.models.interface import Inputs
from gapfarm.models.numerics import UNBOUNDED
from gapfarm.models.stretches import Brackets, daily_cycle, group_rows, interpolate

LONGEST_S = 3 * 3600
LONGEST_STEPS = 8
"""A gap is short if it is within either limit."""
REHEARSALS = 4000
FEWEST_OBSERVATIONS = 30
FEWEST_GAPS = 16
"""A record with room for fewer gaps of a length cannot teach a correction for them."""
FLANKS = (1, 3, 12)
"""Widths, in rows, of the means taken on each side of a gap."""
ROUGHNESS_ROWS = 8
BATCH = 50_000
KEY_VARIABLES, KEY_NEIGHBOURS = 3, 2
"""Gaps are rehearsed apart by which of this many most alike columns they have."""
ALIKE = 0.25
"""The least correlation between two columns' bends that makes them alike."""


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


class InterpolatedRecord:
    """A record's variables and then its neighbours, with straight lines across their gaps."""

    def __init__(self, record: Inputs) -> None:
        self.record = record
        columns = [*record.values.T, *record.neighbours.T]
        self.lines = np.column_stack([interpolate(column) for column in columns])
        self._gap_lengths = np.column_stack([_gap_lengths(column) for column in columns])

    def present(self, cells: GapCells) -> Bools:
        """Cells × columns: observed there, or in a gap much shorter than the cell's own."""
        return self._gap_lengths[cells.rows] <= cells.length[:, None] / 2

    def most_alike(self, index: int) -> Ints:
        """The other variables and the neighbours whose absence would change a fill most."""
        reach = max(3600 // self.record.step_s, 1)
        rows = np.flatnonzero(self._gap_lengths[:, index] == 0)
        rows = rows[:: len(rows) // REHEARSALS + 1]
        ends = np.maximum(rows - reach, 0), np.minimum(rows + reach, len(self.lines) - 1)
        bends = GapCells(rows, *ends).bend(self.lines)
        sizes = np.linalg.norm(bends, axis=0) + 1e-9
        likeness = np.abs(bends[:, index] @ bends) / sizes / sizes[index]
        order = np.argsort(-likeness)
        order = order[(likeness[order] > ALIKE) & (order != index)]
        is_own = order < len(self.record.variables)
        return np.concatenate([order[is_own][:KEY_VARIABLES], order[~is_own][:KEY_NEIGHBOURS]])


def _gap_lengths(column: Floats) -> NDArray[np.int16]:
    return Brackets.of(np.isfinite(column)).length.clip(0, np.iinfo(np.int16).max).astype(np.int16)


class Surroundings:
    """What is known around a gap in one column. Nothing inside the gap is read from that column."""

    def __init__(self, lines: Floats, index: int, cycle: Floats) -> None:
        self.lines, self.index, self.cycle = lines, index, cycle
        self.own = np.ascontiguousarray(lines[:, index])
        changes = np.abs(np.diff(self.own, prepend=self.own[0]))
        self.sums = np.concatenate([[0], np.cumsum(self.own)])
        self.change_sums = np.concatenate([[0], np.cumsum(changes)])
        self.usual_change = changes.mean()
        # Rain sets in and stops at once, so a gap with one dry end is likeliest to be dry.
        self.is_intermittent = np.median(self.own) == self.own.min()

    def clues(self, cells: GapCells, present: Bools) -> Floats:
        line, progress = cells.line(self.own), cells.progress
        middle = (self.own[cells.before] + self.own[cells.after]) / 2
        own = [cells.bend(self.cycle), middle - line]
        for width in FLANKS:
            left = _mean(self.sums, cells.before - width, cells.before) - line
            right = _mean(self.sums, cells.after + 1, cells.after + 1 + width) - line
            own += [left + right, (right - left) * (2 * progress - 1)]
        if self.is_intermittent:
            own.append(np.minimum(self.own[cells.before], self.own[cells.after]) - line)
        others = np.delete(cells.bend(self.lines) * present, self.index, axis=1)
        return np.column_stack([others, *own])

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
    enough = seen.sum() >= FEWEST_OBSERVATIONS and np.ptp(column[seen]) > 0
    rows = np.flatnonzero(~seen & brackets.closed & enough)
    gaps = GapCells(rows, brackets.before[rows], brackets.after[rows])
    return gaps[np.flatnonzero(gaps.length <= max(LONGEST_STEPS, LONGEST_S // step_s))]


def fill(
    columns: InterpolatedRecord, index: int, first: int, rng: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Batches of rows in short gaps from `first` on, with lower bound, value and upper bound."""
    column, step_s = columns.record.values[:, index], columns.record.step_s
    gaps = short_gaps(column, step_s)
    gaps = gaps[np.flatnonzero(gaps.rows >= first)]
    if not len(gaps.rows):
        return
    around = Surroundings(columns.lines, index, daily_cycle(column, step_s))
    brackets, keys = Brackets.of(np.isfinite(column)), columns.most_alike(index)
    limits = around.own.min(), around.own.max()
    if kind_of(columns.record.variables[index]) in UNBOUNDED:
        limits = -np.inf, np.inf
    octaves = np.ceil(np.log2(gaps.length))
    for _, places in group_rows(np.column_stack([octaves, columns.present(gaps)[:, keys]])):
        alike = gaps[places]
        rehearsed, present = _rehearsals(alike, columns, keys, brackets, rng)
        weights, factor = _learn(around, rehearsed, present, 2 ** octaves[places[0]])
        for start in range(0, len(alike.rows), BATCH):
            cells = alike[start : start + BATCH]
            value = cells.line(around.own) + around.clues(cells, columns.present(cells)) @ weights
            band = value[:, None] + np.outer(factor * around.spread(cells), [-1, 0, 1])
            yield cells.rows, np.clip(band, *limits)


def _rehearsals(
    gaps: GapCells,
    columns: InterpolatedRecord,
    keys: Ints,
    brackets: Brackets,
    rng: np.random.Generator,
) -> tuple[GapCells, Bools]:
    """Gaps like `gaps` around observed cells, and which columns each may use.

    They are widened to the next observations. Those that are widened least are kept, and those that
    lack none of the `keys` that the real gaps have.
    """
    seen = np.flatnonzero(brackets.before == brackets.after)
    rows = rng.choice(seen[1:-1], 4 * REHEARSALS)
    shapes = gaps[rng.integers(len(gaps.rows), size=len(rows))]
    before = brackets.before[np.maximum(rows + shapes.before - shapes.rows, seen[0])]
    after = brackets.after[np.minimum(rows + shapes.after - shapes.rows, seen[-1])]
    drawn = GapCells(rows, before, after)
    allowed, there = columns.present(shapes), columns.present(drawn)
    # One that the record's end cuts short fits no better than one that is widened.
    misfit = np.abs(drawn.length / shapes.length - 1) + (allowed & ~there)[:, keys].sum(axis=1)
    best = np.argsort(misfit, kind="stable")[: min(REHEARSALS, len(seen))]
    return drawn[best], (allowed & there)[best]


def _learn(
    around: Surroundings, cells: GapCells, present: Bools, longest: float
) -> tuple[Floats, float]:
    """The correction's weights, and the multiple of the spread that holds 90% of its errors."""
    clues, bend, spread = around.clues(cells, present), cells.bend(around.own), around.spread(cells)
    weights = np.zeros(clues.shape[1])
    # With few rehearsals, only the clues that say most can be afforded.
    sizes = np.linalg.norm(clues, axis=0)
    telling = np.abs(bend @ clues) / np.where(sizes, sizes, np.inf)
    used = np.argsort(-telling)[: min(np.count_nonzero(sizes), len(bend) // 10)]
    # A column logged only every few rows cannot rehearse its own gaps, and keeps the line.
    if np.median(cells.length) <= 2 * longest and len(used) and len(bend) >= FEWEST_GAPS * longest:
        learnt = median_regression(clues[:, used], bend)
        luck = 2 * len(used) / len(bend)  # the gain that fitting noise would show, with a margin
        if np.abs(bend - clues[:, used] @ learnt).sum() < (1 - luck) * np.abs(bend).sum():
            weights[used] = learnt
    # Rehearsals overlap, so a record that holds only a few such gaps flatters the line too.
    overfit = 1 + (np.count_nonzero(weights) + 2 * longest) / len(bend)
    return weights, overfit * float(np.quantile(np.abs(bend - clues @ weights) / spread, 0.9))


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
