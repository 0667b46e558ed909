"""What a run may change in the rows of earlier ones.

A provisional cell gives way to whatever is known now. A settled reading never changes. A settled
fill gives way to a reading, and to nothing else; each such change is a revision.
"""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gapfarm.files import as_text, replacing
from gapfarm.filling.columns import PROVISIONAL
from gapfarm.filling.growing.rows import Layout, Rows, as_csv

_REVISIONS_HEADER = ("timestamp", "variable", "fill", "reading", "flag")


@dataclass(frozen=True)
class Cells:
    """Where one variable's cells lie in a row."""

    name: str
    value: int
    flag: int
    reason: int
    original: int

    def has_reading(self, row: Sequence[str]) -> bool:
        return row[self.flag] in ("observed", "suspect", "shared") or bool(row[self.original])

    def is_shared(self, row: Sequence[str]) -> bool:
        """Whether it is an even share of a total, which is better than a fill and no reading."""
        return "shared" in (row[self.flag], row[self.reason])

    def differ(self, was: Sequence[str], now: Sequence[str]) -> bool:
        return was[self.value] != now[self.value] or self.is_shared(was) != self.is_shared(now)

    def revision(self, was: Sequence[str] | None, row: Sequence[str]) -> tuple[str, ...]:
        reading = row[self.original] or row[self.value]
        return row[0], self.name, was[self.value] if was else "", reading, row[self.flag]


@dataclass
class Merger:
    layout: Layout
    revisions: list[tuple[str, ...]] = field(default_factory=list)
    overruled: int = 0
    """How many late readings differ from settled ones, which stay."""

    def __post_init__(self) -> None:
        place = self.layout.header.index
        self.variables = [
            Cells(name, *(place(name + each) for each in ("", "_flag", "_reason", "_original")))
            for name in map(as_text, self.layout.variables)
        ]
        ours = {at for each in self.variables for at in range(each.value, each.original + 1)}
        self._others = [at for at in range(len(self.layout.header)) if at not in ours]

    def is_provisional(self, row: Sequence[str]) -> bool:
        return any(row[each.flag] == PROVISIONAL for each in self.variables)

    def merged(self, former: Rows, fresh: Rows, logged: Collection[float], step_s: int) -> Rows:
        """`logged` are the keys of the rows that the input has. The others were only due."""
        settled = [key for key, row in former.items() if not self.is_provisional(row)]
        last = max(settled, default=-np.inf)
        rows = dict(fresh)
        # Readings whose stamps drift take the place of the rows that were due at about their time.
        inserted = np.array(sorted((fresh.keys() - former.keys()) & set(logged)))
        for key, row in former.items():
            if key in fresh:
                rows[key] = self._merged(row, fresh[key], is_logged=key in logged)
            elif not self._is_superseded(row, key, inserted, step_s):
                rows[key] = self._merged(row, row, is_logged=False)
        for key in inserted[inserted < last].tolist():
            row = rows[key]
            self.revisions += [c.revision(None, row) for c in self.variables if c.has_reading(row)]
        return dict(sorted(rows.items()))

    def _is_superseded(self, row: Sequence[str], key: float, new: np.ndarray, step_s: int) -> bool:
        if any(each.has_reading(row) for each in self.variables):
            return False
        return self.is_provisional(row) or bool((np.abs(new - key) < step_s / 2).any())

    def _merged(self, was: Sequence[str], now: Sequence[str], *, is_logged: bool) -> Sequence[str]:
        if was == now and is_logged:
            return was
        row = list(was)
        for cells in self.variables:
            own = slice(cells.value, cells.original + 1)
            had, has = cells.has_reading(was), cells.has_reading(now)
            if was[cells.flag] == PROVISIONAL and had and not is_logged:
                # Its line is gone with the state, so nothing more will be learnt of it.
                if was[cells.value] == was[cells.original]:
                    row[cells.flag] = "shared" if cells.is_shared(was) else "observed"
                    row[cells.reason] = row[cells.original] = ""
                else:
                    row[cells.flag] = "rejected"
            elif was[cells.flag] == PROVISIONAL:
                row[own] = now[own]
            elif has and (not had or (cells.is_shared(was) and cells.differ(was, now))):
                row[own] = now[own]
                if now[cells.value] != (now[cells.original] or now[cells.value]):  # It is rejected.
                    row[cells.value : cells.reason] = was[cells.value : cells.reason]
                    row[cells.flag] = now[cells.flag]
                self.revisions.append(cells.revision(was, row))
            elif now[cells.reason] == "conflicting" != was[cells.reason]:
                self.overruled += 1
        for at in self._others:
            row[at] = was[at] or now[at]
        return tuple(row)

    def write_revisions(self, path: Path) -> None:
        """It goes before the output, so that a run which is cut short lists them in the next."""
        listed: list[Sequence[str]] = [_REVISIONS_HEADER]
        if path.exists():
            with path.open(encoding="utf-8", newline="") as file:
                listed += [tuple(row) for row in csv.reader(file) if row]
        with replacing(path) as draft:
            draft.write_bytes(as_csv(dict.fromkeys([*listed, *sorted(self.revisions)])).encode())
