"""Two sweeps side by side."""

from fastapi import APIRouter, Response

from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.report.figures.changes import plot as changes_plot
from gapfarm_orchestrator.report.figures.style import styled
from gapfarm_orchestrator.report.html import Opening
from gapfarm_orchestrator.report.tables.comparison import comparison_tables
from gapfarm_orchestrator.web.controls import Controls, options_of
from gapfarm_orchestrator.web.drawn import Finding
from gapfarm_orchestrator.web.pages.sweep_head import ask_head
from gapfarm_orchestrator.web.site import ThisPage

router = APIRouter()


def _compared(farm: Farm, name: str, other: str, controls: Controls) -> Finding:
    comparison = farm.sweep(name).compare(other, **options_of(controls))
    with styled():
        opening = Opening(
            headline=comparison.headline,
            reasons=list(comparison.reasons.items()),
            basis="",
            warnings=comparison.warnings,
            plot=changes_plot(comparison.result),
        )
    return Finding.of(opening, comparison_tables(comparison.result))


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
