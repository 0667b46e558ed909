"""Two sweeps side by side."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.report.figures.changes import plot as changes_plot
from gapfarm_orchestrator.report.figures.style import styled
from gapfarm_orchestrator.report.tables.comparison import comparison_tables
from gapfarm_orchestrator.report.tables.display import DisplayTable
from gapfarm_orchestrator.web.controls import Controls, options_of
from gapfarm_orchestrator.web.pages.sweep_head import ask_head
from gapfarm_orchestrator.web.site import Picture, ThisPage

router = APIRouter()


@dataclass(frozen=True)
class SideBySide:
    headline: str
    reasons: dict[str, str]
    warnings: list[str]
    tables: list[DisplayTable]
    picture: Picture | None


def _compared(farm: Farm, name: str, other: str, controls: Controls) -> SideBySide:
    comparison = farm.sweep(name).compare(other, **options_of(controls))
    with styled():
        plot = changes_plot(comparison.result)
    return SideBySide(
        headline=comparison.headline,
        reasons=comparison.reasons,
        warnings=comparison.warnings,
        tables=comparison_tables(comparison.result),
        picture=Picture.of(plot) if plot else None,
    )


@router.get("/sweep/compare")
def compare(page: ThisPage, name: str, other: str = "") -> Response:
    head, names = ask_head(page, name), page.ask(Farm.sweep_names)
    comparison = version = None
    if other and head.value and (second := ask_head(page, other).value):
        version = head.value.fingerprint, second.fingerprint
        settled = head.value.status.settled and second.status.settled
        comparison = page.ask(
            _compared, name, other, page.controls, lane="ranking", version=version, eager=settled
        )
    found = {"comparison": comparison, "version": version}
    return page.show("compare", name=name, head=head, names=names, other=other, **found)
