"""A sweep's ranking under the viewer's budgets and price, and the report's figures and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response

from gapfarm.criteria import DEFAULT_PRICE, budgeted
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.ranking import build_report
from gapfarm_orchestrator.report.data import ReportData
from gapfarm_orchestrator.report.figures.style import styled
from gapfarm_orchestrator.report.html import choice_opening, class_opening
from gapfarm_orchestrator.report.tables.deployed import pairs_table
from gapfarm_orchestrator.report.tables.display import DisplayTable
from gapfarm_orchestrator.report.tables.results import all_models
from gapfarm_orchestrator.web.answers import Answer
from gapfarm_orchestrator.web.controls import Controls, naming_fields, options_of
from gapfarm_orchestrator.web.drawn import Finding, Picture
from gapfarm_orchestrator.web.pages.sweep_head import Head, ask_head
from gapfarm_orchestrator.web.site import Page, ThisPage

router = APIRouter()


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture]
    tables: Sequence[DisplayTable]


def _standings(farm: Farm, name: str, controls: Controls) -> list[Finding]:
    """Of the first hardware class, after the choice among classes if there are several."""
    with naming_fields():
        decision = farm.sweep(name).rank(**options_of(controls)).decision
    main, choice = decision.main, decision.choice
    with farm.db.read() as connection:
        data = ReportData.of(connection, decision, main) if main.classic else None
    tables = [all_models(main, decision.preferences)] if data else []
    with styled():
        found = [Finding.of(class_opening(decision, main, data), tables, decision.recommended)]
        if choice:
            pairs = [pairs_table(decision)] if choice.pairs else []
            found.insert(0, Finding.of(choice_opening(decision, choice), pairs))
    return found


def _sections(farm: Farm, name: str, controls: Controls) -> list[Section]:
    report = build_report(farm.db, name, **options_of(controls))
    return [Section(s.title, list(map(Picture.of, s.plots)), s.tables) for s in report.sections]


def ask_standings(page: Page, name: str, head: Answer[Head]) -> Answer[list[Finding]]:
    if not (head.value and head.value.status.ended):
        return Answer()
    return page.ask(_standings, name, page.controls, lane="ranking", **head.value.when)


@router.get("/sweep/ranking")
def ranking(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    found = ask_standings(page, name, head)
    fields = {"budgets": budgeted(), "default_price": DEFAULT_PRICE}
    return page.show("ranking", name=name, head=head, standings=found, **fields)


@router.get("/sweep/figures")
def figures(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    sections: Answer[list[Section]] = Answer()
    if head.value and head.value.status.ended:
        sections = page.ask(_sections, name, page.controls, lane="ranking", **head.value.when)
    return page.show("figures", name=name, head=head, sections=sections)
