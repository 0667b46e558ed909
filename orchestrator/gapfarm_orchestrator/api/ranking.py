"""Ranking a sweep or a matrix, comparing two sweeps, and writing the report.

Heavy modules are imported on use, so that every command starts quickly.
"""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from gapfarm.errors import InputError, unknown
from gapfarm.files import check_output, make_folder
from gapfarm.wording import argument
from gapfarm_orchestrator.api.keywords import RankingKeywords, spelled_out
from gapfarm_orchestrator.report.display import format_number

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.store.database import Database
    from gapfarm_mcdm.comparison import SweepComparison
    from gapfarm_mcdm.load import SweepResults
    from gapfarm_mcdm.outcome import Decision, Pair
    from gapfarm_mcdm.picks import Picks
    from gapfarm_mcdm.preferences import Preferences
    from gapfarm_orchestrator.report.html import HtmlReport


FIGURE_FORMATS = ("pdf", "svg")


@dataclass(frozen=True, repr=False)
class Ranking:
    """Which model to deploy, and why.

    Hardware classes are never pooled. Of several, this describes the first with anything to rank;
    `hardware=` chooses another, and `choice` is the best pair of a model and a class.
    """

    decision: "Decision"

    @property
    def recommended(self) -> str | None:
        """The pick's name, or None if no model has every case and fits the budgets."""
        return self.decision.recommended

    @property
    def table(self) -> "pd.DataFrame":
        """A DataFrame with a row a model, best first: its `standing`, `score`, mean errors and
        costs, and ranks.
        """
        from gapfarm_orchestrator.report.tables.standings import models_frame

        return models_frame(self.decision.main)

    @property
    def choice(self) -> "Pair | None":
        """Of several hardware classes, the [best
        pair](docs/ranking.md#choosing-the-board-and-power-mode), with its `model`, `hardware` and
        `metrics`. Otherwise None.
        """
        return self.decision.choice.pick if self.decision.choice else None

    @property
    def pairs(self) -> "pd.DataFrame":
        """A DataFrame with a row for each model and class, the choice first."""
        from gapfarm_orchestrator.report.tables.standings import pairs_frame

        return pairs_frame(self.decision)

    @property
    def reasons(self) -> dict[str, str]:
        """A dict of sentences by topic."""
        from gapfarm_orchestrator.report.text.advice import reasons

        return dict(reasons(self.decision.main, self.decision.preferences))

    @property
    def warnings(self) -> list[str]:
        """A list of sentences."""
        from gapfarm_orchestrator.report.text.warnings import warnings

        return warnings(self.decision, self.decision.main)

    def to_dict(self) -> dict[str, Any]:
        """The document of `rank --json`, with every hardware class."""
        from gapfarm_orchestrator.report.document import document

        return document(self.decision)

    def __repr__(self) -> str:
        from gapfarm_orchestrator.report.text import advice

        lines = [advice.headline(self.decision, self.decision.main)]
        lines += [f"  {topic}: {sentence}" for topic, sentence in self.reasons.items()]
        lines += [f"  Warning: {sentence}" for sentence in self.warnings]
        shown = ["model", "standing", "score", "mae", self.decision.preferences.cost, "ram_mb"]
        if len(table := self.table.filter(shown)):
            lines += ["", _as_text(table)]
        if self.decision.choice:
            lines += ["", advice.choice_headline(self.decision)]
        return "\n".join(lines)


def rank_sweep(db: "Database", name: str, /, **options: Any) -> Ranking:
    from gapfarm_mcdm.decision import decide

    return Ranking(decide(*_load(db, name, options)))


@spelled_out
def rank_matrix(path: str | Path, /, **options: Unpack[RankingKeywords]) -> Ranking:
    """Rank a CSV file with a row a model and a column a criterion."""
    from gapfarm_mcdm.decision import decide_file
    from gapfarm_mcdm.preferences import Preferences

    return Ranking(decide_file(Path(path).expanduser(), Preferences.of(**options)))


def build_report(db: "Database", name: str, /, **options: Any) -> "HtmlReport":
    from gapfarm_mcdm.decision import decide
    from gapfarm_orchestrator.report.html import HtmlReport

    results, preferences = _load(db, name, options)
    return HtmlReport.of(db, results, decide(results, preferences))


def write_report(
    db: "Database",
    name: str,
    path: str | Path,
    /,
    *,
    export: str | Path | None = None,
    format: str = "pdf",
    **options: Any,
) -> list[Path]:
    """The files written: the page, then any figures and tables in the folder `export`."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"the report is HTML, so call it {path.stem}.html; see also {argument('export')}"
        )
    if format not in FIGURE_FORMATS:
        raise InputError(f"{argument('format')}: {unknown('format', format, FIGURE_FORMATS)}")
    check_output(path)
    report = build_report(db, name, **options)
    folder = None if export is None else Path(export).expanduser()
    if folder:
        make_folder(folder)
    report.write(path)
    return [path, *(report.export(folder, format) if folder else [])]


def sweep_picks(db: "Database", name: str, /, **options: Any) -> "Picks":
    from gapfarm_mcdm.picks import Picks

    return Picks.of(*_load(db, name, options))


def _load(
    db: "Database", name: str, options: dict[str, Any]
) -> tuple["SweepResults", "Preferences"]:
    from gapfarm_mcdm.load import load_sweep
    from gapfarm_mcdm.preferences import Preferences

    preferences = Preferences.of(**options)  # a mistake shows before a large sweep is read
    return load_sweep(name, db), preferences


@dataclass(frozen=True, repr=False)
class Comparison:
    """What changed from a first sweep to a second, on the cases that they share."""

    result: "SweepComparison"

    @property
    def headline(self) -> str:
        """A line that names the sweeps, and counts the cases that they share."""
        from gapfarm_orchestrator.report.comparison import headline

        return headline(self.result)

    @property
    def table(self) -> "pd.DataFrame":
        """A DataFrame with a row a model: the `change` in its MAE as a share, the `lower` and
        `upper` end of its interval, the `verdict`, and its rank and each criterion twice, as in
        `mae_first` and `mae_second`.
        """
        from gapfarm_orchestrator.report.comparison import comparison_frame

        return comparison_frame(self.result)

    @property
    def reasons(self) -> dict[str, str]:
        """A dict of sentences by topic."""
        from gapfarm_orchestrator.report.comparison import reasons

        return reasons(self.result)

    @property
    def warnings(self) -> list[str]:
        """A list of sentences."""
        from gapfarm_orchestrator.report.comparison import warnings

        return warnings(self.result)

    def to_dict(self) -> dict[str, Any]:
        """The document of `compare --json`, which also has the `picks`' change and the `settings`
        that differ.
        """
        return {**asdict(self.result), "reasons": self.reasons, "warnings": self.warnings}

    def __repr__(self) -> str:
        lines = [self.headline, *(f"  {topic}: {words}" for topic, words in self.reasons.items())]
        lines += [f"  Warning: {sentence}" for sentence in self.warnings]
        table = self.table[
            ["model", "mae_first", "mae_second", "change", "lower", "upper", "verdict"]
        ]
        shown = _as_text(table)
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


def _as_text(table: "pd.DataFrame") -> str:
    return table.to_string(index=False, na_rep="", float_format=partial(format_number, zeros=False))
