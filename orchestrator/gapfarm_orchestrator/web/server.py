"""Serves the page from a thread, so that whoever starts it keeps their signals and their prompt."""

import socket
import ssl
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from gapfarm.errors import InputError
from gapfarm.files import PathLike
from gapfarm.forms import listed
from gapfarm.wording import argument
from gapfarm_orchestrator.api.credentials import UI_PORT, page_url
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.app import make_app
from gapfarm_orchestrator.web.guard import Guard
from gapfarm_orchestrator.web.site import Site
from gapfarm_orchestrator.web.tokens import Tokens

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
        page.callback(site.lanes.close)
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
