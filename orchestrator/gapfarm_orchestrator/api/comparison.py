"""Comparing two sweeps. Heavy modules are imported on use, so that every command starts quickly."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.store.database import Database
    from gapfarm_mcdm.comparison import SweepComparison


@dataclass(frozen=True, repr=False)
class Comparison:
    """What changed from a first sweep to a second, on the cases that they share."""

    result: "SweepComparison"

    @property
    def headline(self) -> str:
        from gapfarm_orchestrator.report.text.comparison import headline

        return headline(self.result)

    @property
    def table(self) -> "pd.DataFrame":
        """A row a model: the change in its MAE with the interval, and its figures in each sweep."""
        from gapfarm_orchestrator.report.tables.comparison import comparison_frame

        return comparison_frame(self.result)

    @property
    def reasons(self) -> dict[str, str]:
        """Sentences by topic, such as "Picks" and "Better"."""
        from gapfarm_orchestrator.report.text.comparison import reasons

        return reasons(self.result)

    @property
    def warnings(self) -> list[str]:
        from gapfarm_orchestrator.report.text.comparison import warnings

        return warnings(self.result)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gapfarm compare --json` prints."""
        return {**asdict(self.result), "reasons": self.reasons, "warnings": self.warnings}

    def __repr__(self) -> str:
        lines = [self.headline, *(f"  {topic}: {words}" for topic, words in self.reasons.items())]
        lines += [f"  Warning: {sentence}" for sentence in self.warnings]
        table = self.table[
            ["model", "mae_first", "mae_second", "change", "lower", "upper", "verdict"]
        ]
        shown = table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
        return "\n".join([*lines, "", shown])


def compare_sweeps(
    first: tuple["Database", str], second: tuple["Database", str], /, **options: Any
) -> Comparison:
    """Each sweep is a name in a database, and the two need not be of one farm."""
    from gapfarm_mcdm.comparison import compare
    from gapfarm_mcdm.load import load_sweep
    from gapfarm_mcdm.preferences import Preferences

    preferences = Preferences.of(**options)
    one, other = (load_sweep(name, db) for db, name in (first, second))
    return Comparison(compare(one, other, preferences))
