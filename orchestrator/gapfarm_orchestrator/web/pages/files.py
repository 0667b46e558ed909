"""A sweep's downloads."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import FileResponse

from gapfarm.errors import InputError, unknown
from gapfarm_orchestrator.web.downloads import KINDS, Order
from gapfarm_orchestrator.web.pages.sweep_head import ask_head
from gapfarm_orchestrator.web.site import Refusal, ThisPage

router = APIRouter()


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
