"""The report's parts with their plots drawn, for the live page to show.

They are plain values, so they can be made in one process and shown by another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapfarm.data.record import Record
from gapfarm.store.queries import JobDetails
from gapfarm_mcdm.decision import decide
from gapfarm_mcdm.load import SweepResults, load_sweep
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.api.ranking import build_report
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.report.comparison import comparison_tables
from gapfarm_orchestrator.report.data import ReportData
from gapfarm_orchestrator.report.display import DisplayTable
from gapfarm_orchestrator.report.figures import accuracy, costs, one_station
from gapfarm_orchestrator.report.figures.style import Plot, lowest_darkest, styled
from gapfarm_orchestrator.report.html import Opening, choice_opening, class_opening
from gapfarm_orchestrator.report.tables.results import all_models
from gapfarm_orchestrator.report.tables.standings import pairs_table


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
class Conclusion:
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
    ) -> "Conclusion":
        return cls(
            headline=opening.headline,
            basis=opening.basis,
            reasons=opening.reasons,
            warnings=opening.warnings,
            picture=Picture.of(opening.plot) if opening.plot else None,
            tables=tables,
            pick=pick,
        )


@dataclass(frozen=True)
class DrawnSection:
    title: str
    pictures: list[Picture]
    tables: Sequence[DisplayTable]


_last_read: dict[str, SweepResults] = {}
"""By fingerprint, the sweep that was ranked last, so that another price or budget reads nothing."""


def _results_of(sweep: Sweep) -> SweepResults:
    if (fingerprint := sweep.fingerprint()) not in _last_read:
        _last_read.clear()
        _last_read[fingerprint] = load_sweep(sweep.name, sweep.db)
    return _last_read[fingerprint]


def standings(sweep: Sweep, **options: Any) -> list[Conclusion]:
    """Of the first hardware class, after the choice among classes if there are several."""
    preferences = Preferences.of(**options)
    decision = decide(_results_of(sweep), preferences)
    main, choice = decision.main, decision.choice
    data = ReportData(main, decision.preferences) if main.classic else None
    tables = [all_models(main, decision.preferences)] if data else []
    with styled():
        found = [Conclusion.of(class_opening(decision, main, data), tables, decision.recommended)]
        if choice:
            pairs = [pairs_table(decision)] if choice.pairs else []
            found.insert(0, Conclusion.of(choice_opening(decision, choice), pairs))
    return found


def report_sections(sweep: Sweep, **options: Any) -> list[DrawnSection]:
    report = build_report(sweep.db, sweep.name, **options)
    return [
        DrawnSection(s.title, list(map(Picture.of, s.plots)), s.tables) for s in report.sections
    ]


def comparison(sweep: Sweep, other: str, **options: Any) -> Conclusion:
    found = sweep.compare(other, **options)
    with styled():
        opening = Opening(
            headline=found.headline,
            reasons=list(found.reasons.items()),
            basis="",
            warnings=found.warnings,
            plot=accuracy.changes_plot(found.result),
        )
    return Conclusion.of(opening, comparison_tables(found.result))


def job_pictures(job: JobDetails) -> list[Picture]:
    """Its fills over the truth and its power trace, as far as it has them."""
    plots = []
    with styled():
        if job.model and job.case and job.fills:
            plots.append(accuracy.fills_plot(job.case, {job.model: job.fills}))
        if job.model and job.power:
            plots.append(costs.trace_plot(job.model, job.power, stored="fit" in job.needs))
    return list(map(Picture.of, plots))


def flagged_picture(record: Record, name: str) -> Picture:
    return Picture(f"The readings of {name}", "", "png", one_station.as_png(record, name))


def shades(errors: Sequence[float]) -> list[float]:
    """How dark the report draws each: from 1 for the lowest, down to 0."""
    return lowest_darkest(np.array(errors).reshape(-1, 1))[:, 0].tolist()
