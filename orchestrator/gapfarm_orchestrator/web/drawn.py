"""The report's parts with their plots drawn, as they come back from another process."""

from collections.abc import Sequence
from dataclasses import dataclass

from gapfarm_orchestrator.report.figures.style import Plot
from gapfarm_orchestrator.report.html import Opening
from gapfarm_orchestrator.report.tables.display import DisplayTable


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    form: str
    content: bytes

    @classmethod
    def of(cls, plot: Plot) -> "Picture":
        # The dark theme turns a figure's shades over.
        caption = plot.caption.replace("Darker", "A stronger blue")
        return cls(plot.title, caption, "svg", plot.render("svg"))


@dataclass(frozen=True)
class Finding:
    """A recommendation or a comparison, with the tables that bear it out."""

    headline: str
    basis: str
    reasons: list[tuple[str, str]]
    warnings: list[str]
    picture: Picture | None
    tables: Sequence[DisplayTable]
    pick: str | None

    @classmethod
    def of(
        cls, opening: Opening, tables: Sequence[DisplayTable], pick: str | None = None
    ) -> "Finding":
        return cls(
            headline=opening.headline,
            basis=opening.basis,
            reasons=opening.reasons,
            warnings=opening.warnings,
            picture=Picture.of(opening.plot) if opening.plot else None,
            tables=tables,
            pick=pick,
        )
