"""The records that `fill` will be given, beside what a sweep tested on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gapfarm.data.series import Series
from gapfarm.data.variables import output_names
from gapfarm.gaps.mask import Mask
from gapfarm.gaps.own_gaps import GapProfile
from gapfarm.gaps.scenario import Own, Scenario
from gapfarm.sweep_spec import SweepSpec

Kind = Literal["copies", "mix", "chosen"]
CellsToFill = Mapping[str, Mapping[str, int]]
"""How many cells are really missing, by station and variable."""

_COMMAND_MB = 155
"""What `fill --sweep` loads besides its model: half to look the pick up, half for the files."""
_DEFAULT_MODEL_MB = 55
"""What the default model adds, where it fills the variables that the sweep did not score."""
_CELL_MB = 160e-6
"""For each value of the record. `benchmarks/promise.py` holds all three against fills."""


@dataclass(frozen=True)
class WholeRecord:
    """A station's record from its first row to its last, whatever stretch the sweep took."""

    gaps: GapProfile
    """In the variables that the sweep scores there."""
    rows: int
    """On the sweep's grid."""
    logged_rows: int
    unscored: tuple[str, ...]
    """The standard variables that it has besides."""
    by_default: tuple[str, ...]
    """The columns that `fill` writes of those, and so leaves to the default model."""

    @classmethod
    def of(cls, whole: Series, scored: tuple[str, ...], logged_rows: int) -> "WholeRecord":
        unscored = tuple(name for name in whole.variables if name not in scored)
        by_default = tuple(n for n in output_names(unscored) if n not in output_names(scored))
        gaps = GapProfile.of(whole.select(scored))
        return cls(gaps, len(whole), logged_rows, unscored, by_default)

    @property
    def is_averaged(self) -> bool:
        """Whether the sweep's grid is coarser than the rows that `fill` will fill."""
        return self.logged_rows > 1.2 * self.rows

    def fill_overhead_mb(self, sources: int, *, as_deployed: bool) -> float:
        """The most memory that filling it takes, beyond what was measured of its model.

        As deployed, the command was measured too, but only on the variables that were scored.

        `sources` counts the records that the fill reads: this one, and any neighbours.
        """
        if as_deployed and not self.unscored:
            return 0.0
        columns = len(self.gaps.cells) + len(self.unscored)
        cells = sources * columns * max(self.rows, self.logged_rows)
        command_mb = 0 if as_deployed else _COMMAND_MB
        return command_mb + _DEFAULT_MODEL_MB * bool(self.unscored) + _CELL_MB * cells


def fill_overheads_mb(
    spec: SweepSpec, records: Mapping[str, WholeRecord], *, as_deployed: bool = False
) -> dict[str, float]:
    """By station. A preset's budgets are on its jobs' own figures, as in its paper."""
    sources = (len(records) if spec.neighbours else 1) + spec.has_reference
    return {
        name: record.fill_overhead_mb(sources, as_deployed=as_deployed)
        for name, record in records.items()
        if not spec.preset
    }


@dataclass(frozen=True)
class GapsFaced:
    """What one scenario hid at one station, and what that station really lacks."""

    station: str
    scenario: str
    kind: Kind
    """Copies of the station's own gaps, the usual mix in their place, or what the sweep named."""
    hidden: GapProfile
    """In the first repeat."""
    real: GapProfile
    unlike: bool
    """Whether the station has enough gaps to tell that these are of another kind."""

    @classmethod
    def of(
        cls, station: str, scenario: Scenario, series: Series, mask: Mask, real: GapProfile
    ) -> "GapsFaced":
        end = mask.end or len(series)
        hidden = GapProfile.of(mask.hide(series).rows(0, end), mask.scored[:end])
        if isinstance(scenario, Own):
            kind: Kind = "copies" if real.is_copied else "mix"
            return cls(station, scenario.label, kind, hidden, real, unlike=False)
        unlike = real.is_copied and hidden.is_unlike(real)
        return cls(station, scenario.label, "chosen", hidden, real, unlike)


def cells_to_fill(faced: Sequence[GapsFaced]) -> CellsToFill:
    """Of the stations at which every gap that was scored is a copy of a real one."""
    others = {each.station for each in faced if each.kind != "copies"}
    return {each.station: each.real.cells for each in faced if each.station not in others}
