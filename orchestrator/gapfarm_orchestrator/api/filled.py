"""A fill that is kept in hand, to be looked at and then written in several ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data.loading import Loader
from gapfarm.filling import fill as core
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.indices import KINDS as INDICES
from gapfarm.filling.output import FillOutput
from gapfarm.filling.placement import FilledColumn
from gapfarm_orchestrator.api.fill_options import FillOptions
from gapfarm_orchestrator.api.summaries import summary_rules, write_summary

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["INDICES", "FilledColumn", "FilledStation"]


@dataclass(frozen=True, eq=False)
class FilledStation:
    filled: FilledRecord

    @classmethod
    def of(
        cls, loader: Loader, *, max_gap: str | None, replace_suspect: bool, **options: Any
    ) -> "FilledStation":
        """The loader's first station, filled as by `gapfarm.fill`, whose options these are."""
        given = FillOptions(**options)
        rules = given.rules(max_gap, replace_suspect=replace_suspect)
        [(_, filled, _)] = core.fill(loader, given.pick, rules, run=given.run)
        return cls(filled)

    @property
    def model(self) -> str:
        return self.filled.given.pick.model

    @property
    def notes(self) -> list[str]:
        """Those on the fill, without those on how the file was read."""
        return [note for note in self.filled.notes if note not in self.filled.record.notes]

    @property
    def has_intervals(self) -> bool:
        return self.filled.closest.lower is not None

    def write(self, path: Path) -> list[Path]:
        """In the format of its extension, with any intervals. A CSV's provenance goes beside it."""
        output = FillOutput(path, intervals=self.has_intervals)
        output.check_input(self.filled.given)
        output.write(self.filled)
        return output.files

    def summarise(self, path: Path | None, *, by: str, index: Sequence[str]) -> "pd.DataFrame":
        """As `gapfarm.summarise` would give and write it."""
        rules = summary_rules(by, "00:00", index)
        rules.check(self.filled.given)
        return write_summary(self.filled, rules, path)
