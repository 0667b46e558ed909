"""A sweep's ranking under the viewer's budgets and price, and the report's figures and tables."""

from fastapi import APIRouter, Response

from gapfarm.criteria import DEFAULT_PRICE, budgeted
from gapfarm_orchestrator.api import drawn
from gapfarm_orchestrator.api.drawn import Finding, Section
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.answers import Answer
from gapfarm_orchestrator.web.controls import CHOICES, Controls, controls_of, options_of
from gapfarm_orchestrator.web.pages.sweep_head import Head, ask_head
from gapfarm_orchestrator.web.site import Page, ThisPage

router = APIRouter()


def _standings(farm: Farm, name: str, controls: Controls) -> list[Finding]:
    return drawn.standings(farm.sweep(name), **options_of(controls))


def _sections(farm: Farm, name: str, controls: Controls) -> list[Section]:
    return drawn.report_sections(farm.sweep(name), **options_of(controls))


def ask_standings(
    page: Page, name: str, head: Answer[Head], **changes: str
) -> Answer[list[Finding]]:
    """Under the viewer's controls, with any `changes`."""
    if not (head.value and head.value.status.ended):
        return Answer()
    controls = controls_of(page.query | changes)
    return page.ask(_standings, name, controls, lane="ranking", **head.value.when)


@router.get("/sweep/ranking")
def ranking(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    found = ask_standings(page, name, head)
    fields = {"budgets": budgeted(), "choices": CHOICES, "default_price": DEFAULT_PRICE}
    return page.show("ranking", name=name, head=head, standings=found, **fields)


@router.get("/sweep/figures")
def figures(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    sections: Answer[list[Section]] = Answer()
    if head.value and head.value.status.ended:
        sections = page.ask(_sections, name, page.controls, lane="ranking", **head.value.when)
    return page.show("figures", name=name, head=head, sections=sections)
