"""What every request must pass before anything reads its body."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response

from gapfarm_orchestrator.web.screens import Page, Refusal, Tokens, cookie_for
from gapfarm_orchestrator.web.uploads import MAX_MB

UPLOAD_PATH = "/uploads"
_MAX_FORM_MB = 1
_COOKIE_DAYS = 30
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CHANGE_NOTHING = ("/query", "/query.csv", "/sweep/prepare", "/sign-out")
"""What the read-only token may post to."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    tokens: Tokens
    address: str
    hosts: Collection[str]
    """The names by which the page may be asked for, besides loopback and its address."""

    async def __call__(
        self, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        stated = self.tokens.given(_pasted(request.query_params.get("token", "")))
        held = self.tokens.behind(request.cookies.get(cookie_name(request), ""))
        if stated and held == self.tokens.full:  # Or a guest's link would demote the owner's tabs.
            request.state.kept_full_token = stated != held
            stated = held
        try:
            self._check_host(request)
            if not request.scope["path"].startswith("/static/"):
                self._admit(request, stated, held)
        except Refusal as refusal:
            response = Page(request).refuse(refusal)
        else:
            response = await proceed(request)
            if stated:
                response.set_cookie(
                    cookie_name(request),
                    cookie_for(stated),
                    max_age=_COOKIE_DAYS * 86_400,
                    httponly=True,
                    secure=_is_secure(request),
                )
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def _check_host(self, request: Request) -> None:
        """Another site could point a name of its own at this address, and so read the page."""
        name = _host(request)[0]
        anywhere = ip_address(self.address).is_unspecified and _is_address(name)
        if not (anywhere or name in (*_LOOPBACK, self.address, *self.hosts)):
            advice = "Use its IP address, or start it with `gapfarm ui --allow-host NAME`."
            raise Refusal(400, "The page does not answer to this name", advice)

    def _admit(self, request: Request, stated: str | None, held: str | None) -> None:
        """`stated` is the token in the address, and `held` the one behind the cookie."""
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = shown = stated or self.tokens.given(bearer)
        if not token and "token" not in request.query_params:
            token = held
        if not token:
            wrong = "That is not this farm's token. " if "token" in request.query_params else ""
            advice = "Open the address that `gapfarm ui` or `gapfarm credentials` printed."
            raise Refusal(401, "Sign in", wrong + advice)
        request.state.may_change = token == self.tokens.full
        request.state.signed_in = True
        if request.method in ("GET", "HEAD"):
            return
        # A browser adds the cookie to another site's request too, but says whose request it is.
        origin = request.headers.get("origin")
        if origin not in _own_origins(request) and (origin or not shown):
            raise Refusal(403, "Refused", "This request did not come from the page itself.")
        if request.scope["path"] not in _CHANGE_NOTHING:
            Page(request).require_full_token()
        _check_length(request)


def cookie_name(request: Request) -> str:
    return f"gapfarm-{_host(request)[1] or 'ui'}"


def _pasted(text: str) -> str:
    """The token, out of whatever was copied with it: spaces, or the whole printed address."""
    return text.rpartition("token=")[2].partition("&")[0].strip()


def _own_origins(request: Request) -> list[str]:
    """A proxy may change the Host header, so the page's script also says where it runs.

    Another site cannot: before a browser sends a header of that site's choosing, it asks for our
    leave, which is never given.
    """
    origins = [f"{scheme}://{request.headers['host']}" for scheme in ("http", "https")]
    return origins + request.headers.getlist("gapfarm-origin")


def _is_secure(request: Request) -> bool:
    """Anyone may claim to have come by HTTPS, since that only makes their own cookie stricter."""
    outermost = request.headers.get("x-forwarded-proto", "").partition(",")[0]
    return "https" in (request.scope["scheme"], outermost.strip().lower())


def _check_length(request: Request) -> None:
    """The server reads no more of a body than its stated length."""
    if "transfer-encoding" in request.headers:
        raise Refusal(411, "Refused", "A request must state its length.")
    most_mb = MAX_MB if request.scope["path"] == UPLOAD_PATH else _MAX_FORM_MB
    if int(request.headers.get("content-length", 0)) > most_mb * 2**20:
        advice = f"The limit is {most_mb} MB. Compress the files."
        raise Refusal(413, "Too large", advice)


def _host(request: Request) -> tuple[str, int | None]:
    stated = request.headers.get("host", "")
    try:
        parts = urlsplit(f"//{stated}")
        plain = parts.netloc == stated and "@" not in stated
        return (parts.hostname or "", parts.port) if plain else ("", None)
    except ValueError:
        return "", None


def _is_address(name: str) -> bool:
    try:
        return bool(ip_address(name))
    except ValueError:
        return False
