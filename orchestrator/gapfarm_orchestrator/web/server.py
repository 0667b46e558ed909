"""Serves the live page: its screens behind the guard, with our errors shown as pages.

It runs in a thread, so that whoever starts it keeps their signals and their prompt.
"""

import socket
import ssl
import tempfile
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from gapfarm.errors import GapfarmError, InputError
from gapfarm.files import PathLike
from gapfarm.forms import listed
from gapfarm.wording import PAGE_LABELS, argument
from gapfarm_orchestrator.api.credentials import UI_PORT, page_url
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.controls import LABELS
from gapfarm_orchestrator.web.guard import Guard, cookie_name
from gapfarm_orchestrator.web.pages import boards, fill, launch, query, results, sweeps, uploading
from gapfarm_orchestrator.web.screens import Page, Refusal, Site, ThisPage, Tokens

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
    for module in (sweeps, results, boards, uploading, fill, launch, query):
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


_PORTS_TRIED = 20


class LivePage(ExitStack):
    """A page that is being served, until `close` or the end of a `with` block."""

    url: str
    read_only_url: str

    def __repr__(self) -> str:
        """Without the token, or a notebook would keep it."""
        return f"<The page at {self.url.partition('?')[0]}>"


def start_ui(
    farm: Farm | None = None,
    *,
    address: str = "127.0.0.1",
    port: int | None = None,
    allow_hosts: Sequence[str] = (),
    certificate: PathLike | None = None,
    key: PathLike | None = None,
) -> LivePage:
    """Serve a farm's live page, by default that of the environment's farm, and return at once."""
    farm = farm or Farm()
    _ = farm.db, farm.settings.embedded  # A wrong setting shows now, and not on every page.
    tokens = Tokens.find(farm.settings.home)
    try:
        bound = ip_address("127.0.0.1" if address == "localhost" else address)
    except ValueError:
        raise InputError(f'{argument("address")} takes an IP address, not "{address}"') from None
    with LivePage() as page:
        listener = page.enter_context(_listen(str(bound), port))
        scratch = page.enter_context(tempfile.TemporaryDirectory(prefix="gapfarm-ui-"))
        site = Site(farm, tokens, Path(scratch))
        page.callback(site.queues.close)
        guard = Guard(tokens, str(bound), [name.lower() for name in listed(allow_hosts)])
        config = uvicorn.Config(
            make_app(site, guard),
            log_config=None,
            access_log=False,  # It would hold the token.
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
            ssl_certfile=None if certificate is None else str(certificate),
            ssl_keyfile=None if key is None else str(key),
        )
        try:
            config.load()
        except (OSError, ssl.SSLError, AssertionError) as error:
            both = f"{argument('certificate')} and {argument('key')}"
            raise InputError(f"{both} must be a pair of PEM files: {error}".rstrip(": ")) from None
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        page.callback(thread.join)
        page.callback(setattr, server, "should_exit", True)
        serving = page.pop_all()
    shown = ip_address("::1" if bound.version == 6 else "127.0.0.1")
    where = (shown if bound.is_unspecified else bound, listener.getsockname()[1])
    serving.url = page_url(*where, tokens.full, tls=config.is_ssl)
    serving.read_only_url = page_url(*where, tokens.read_only, tls=config.is_ssl)
    return serving


def _listen(address: str, port: int | None) -> socket.socket:
    """Without a port, the usual one or the next that is free."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for each in range(UI_PORT, UI_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server((address, each), family=family)
        except (OSError, OverflowError) as error:
            problem = f"cannot listen on {address}, port {each}: {error}"
    raise InputError(f"{problem}; choose another {argument('port')} or {argument('address')}")
