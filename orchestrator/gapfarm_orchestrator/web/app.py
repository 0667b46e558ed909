"""Gathers the pages behind the guard, and turns our errors into pages."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from gapfarm.errors import GapfarmError, InputError
from gapfarm.wording import PAGE_LABELS
from gapfarm_orchestrator.web.controls import LABELS
from gapfarm_orchestrator.web.guard import Guard, cookie_name
from gapfarm_orchestrator.web.pages import (
    boards,
    compare,
    files,
    fill,
    job,
    launch,
    query,
    ranking,
    sweeps,
    uploading,
)
from gapfarm_orchestrator.web.site import Page, Refusal, Site, ThisPage

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}
_PICTURE_HEADERS = {
    "Cache-Control": "private, max-age=86400, immutable",
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    ),
}


def make_app(site: Site, guard: Guard) -> FastAPI:
    # A trace would hold the address, and so the token. Earlier FastAPIs ignore the argument.
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=silent)
    app.state.site = site
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for module in (sweeps, ranking, compare, files, job, boards, uploading, fill, launch, query):
        app.include_router(module.router)
    for kind in (Refusal, GapfarmError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    @app.middleware("http")
    async def guarded(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        PAGE_LABELS.set(LABELS)
        return await guard(request, proceed)

    @app.get("/pictures/{name}")
    def picture(name: str) -> Response:
        if not (found := site.pictures.get(name)):
            raise HTTPException(404)
        return Response(found.content, headers=_PICTURE_HEADERS, media_type=_MEDIA[found.form])

    @app.post("/sign-out")
    def sign_out(page: ThisPage) -> Response:
        response = page.done(go="/")
        response.delete_cookie(cookie_name(page.request))
        return response

    return app


def _explain(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            refusal = error
        case InputError():
            refusal = Refusal(400, "That cannot be done", str(error))
        case HTTPException(status_code=404 | 405):
            refusal = Refusal(error.status_code, "No such page", "Nothing is at this address.")
        case HTTPException() | RequestValidationError():
            refusal = Refusal(400, "That cannot be read", "The address or the form is not whole.")
        case _:
            refusal = Refusal(503, "The farm cannot be used", str(error))
    return Page(request).refuse(refusal)
