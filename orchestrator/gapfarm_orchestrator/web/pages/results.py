"""The tabs that show a sweep's results.

These are its ranking under the viewer's budgets and price, the report's figures and tables, its
comparison with another sweep, and its downloads.
"""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import FileResponse

from gapfarm.criteria import DEFAULT_PRICE, budgeted
from gapfarm.errors import InputError, unknown
from gapfarm_orchestrator.api import drawn
from gapfarm_orchestrator.api.drawn import Conclusion, DrawnSection
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.answers import Answer
from gapfarm_orchestrator.web.controls import CHOICES, Controls, controls_of, options_of
from gapfarm_orchestrator.web.downloads import KINDS, Order
from gapfarm_orchestrator.web.pages.sweep_head import Head, ask_head
from gapfarm_orchestrator.web.screens import Page, Refusal, ThisPage

router = APIRouter()


def _standings(farm: Farm, name: str, controls: Controls) -> list[Conclusion]:
    return drawn.standings(farm.sweep(name), **options_of(controls))


def _sections(farm: Farm, name: str, controls: Controls) -> list[DrawnSection]:
    return drawn.report_sections(farm.sweep(name), **options_of(controls))


def ask_standings(
    page: Page, name: str, head: Answer[Head], **changes: str
) -> Answer[list[Conclusion]]:
    """Under the viewer's controls, with any `changes`."""
    if not (head.value and head.value.status.ended):
        return Answer()
    controls = controls_of(page.query | changes)
    return page.ask(_standings, name, controls, work_kind="ranking", **head.value.when)


@router.get("/sweep/ranking")
def ranking(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    found = ask_standings(page, name, head)
    fields = {"budgets": budgeted(), "choices": CHOICES, "default_price": DEFAULT_PRICE}
    return page.show("ranking", name=name, head=head, standings=found, **fields)


@router.get("/sweep/figures")
def figures(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    sections: Answer[list[DrawnSection]] = Answer()
    if head.value and head.value.status.ended:
        sections = page.ask(_sections, name, page.controls, work_kind="ranking", **head.value.when)
    return page.show("figures", name=name, head=head, sections=sections)


def _compared(farm: Farm, name: str, other: str, controls: Controls) -> drawn.Conclusion:
    return drawn.comparison(farm.sweep(name), other, **options_of(controls))


@router.get("/sweep/compare")
def compare(page: ThisPage, name: str, other: str = "") -> Response:
    head, names = ask_head(page, name), page.ask(Farm.sweep_names)
    comparison = version = None
    if other and head.value and (second := ask_head(page, other).value):
        version = head.value.fingerprint, second.fingerprint
        settled = head.value.status.settled and second.status.settled
        comparison = page.ask(
            _compared,
            name,
            other,
            page.controls,
            work_kind="ranking",
            version=version,
            eager=settled,
        )
    found = {"comparison": comparison, "version": version}
    return page.show("compare", name=name, head=head, names=names, other=other, **found)


@router.get("/sweep/files")
def files(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    orders = (
        {kind: Order.of(head.value.serial, kind, page.controls) for kind in KINDS}
        if head.value
        else {}
    )
    tried = {kind: page.site.downloads.tried.get(order) for kind, order in orders.items()}
    ready = {kind: page.site.downloads.ready.get(order) for kind, order in orders.items()}
    page.waiting |= any(each and not each.making.done() for each in tried.values())
    return page.show("files", name=name, head=head, kinds=KINDS, tried=tried, ready=ready)


@router.post("/sweep/prepare")
def prepare(page: ThisPage, name: Annotated[str, Form()], kind: Annotated[str, Form()]) -> Response:
    if kind not in KINDS:
        raise InputError(unknown("download", kind, KINDS))
    if KINDS[kind].trains:
        page.require_full_token()
    page.site.downloads.start(page.farm.sweep(name), kind, page.controls)
    return page.done()


@router.get("/downloads/{key}/{number}")
def download(page: ThisPage, key: str, number: int) -> Response:
    if not (path := page.site.downloads.file(key, number)):
        raise Refusal(404, "No such file", "Prepare it again, under the sweep's Downloads.")
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")
