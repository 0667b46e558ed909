"""What all screens of the live page share, and how one request is answered.

A viewer holds one of two tokens: one may change the farm, and the other may only look.
"""

import hashlib
import hmac
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from dotenv import dotenv_values
from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup, escape

from gapfarm.errors import FarmError, InputError, Unreachable
from gapfarm.files import make_folder, replacing
from gapfarm_orchestrator.api.credentials import PLAIN_PASSWORD
from gapfarm_orchestrator.api.drawn import Picture
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.answers import Answer, Answers, WorkKind, WorkQueues
from gapfarm_orchestrator.web.controls import controls_of
from gapfarm_orchestrator.web.downloads import Downloads
from gapfarm_orchestrator.web.templating import address, as_sentence, environment
from gapfarm_orchestrator.web.uploads import Uploads

_FULL, _READ_ONLY = "GAPFARM_UI_TOKEN", "GAPFARM_UI_READ_TOKEN"


@dataclass(frozen=True, repr=False)
class Tokens:
    full: str
    read_only: str

    @classmethod
    def find(cls, home: Path) -> "Tokens":
        """Those of the environment, or else this home's own, which outlast a restart."""
        found = {name: os.environ.get(name) for name in (_FULL, _READ_ONLY)}
        if not all(found.values()):
            kept = _kept(home / "ui.env")
            found = {name: token or kept.get(name) for name, token in found.items()}
        for name, token in found.items():
            if not PLAIN_PASSWORD.fullmatch(token or ""):
                raise InputError(f"{name} must be 16 or more letters, digits, . _ or -")
        if found[_FULL] == found[_READ_ONLY]:
            raise InputError(f"{_FULL} and {_READ_ONLY} must differ")
        return cls(*map(str, found.values()))

    def given(self, text: str) -> str | None:
        """The token that this is, if it is one."""
        return next((token for token in (self.full, self.read_only) if _same(text, token)), None)

    def behind(self, cookie: str) -> str | None:
        """The token for which this cookie was set."""
        both = (self.full, self.read_only)
        return next((token for token in both if _same(cookie, cookie_for(token))), None)


def cookie_for(token: str) -> str:
    """A browser sends its cookies to every port of a host, so they do not hold the token."""
    return hmac.new(token.encode(), b"cookie", "sha256").hexdigest()


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode())


def _kept(path: Path) -> dict[str, str | None]:
    if not path.exists():
        make_folder(path.parent)
        with replacing(path, private=True) as draft:
            lines = [f"{name}={secrets.token_hex(24)}\n" for name in (_FULL, _READ_ONLY)]
            draft.write_text("".join(lines))
    return dotenv_values(path)


T = TypeVar("T")

_PATIENCE_S = 0.25
"""How long a page waits for the farm. What comes later is shown by its next update."""
_MOST_PICTURES = 1000


class Refusal(Exception):
    def __init__(self, status: int, title: str, advice: str) -> None:
        super().__init__(advice)
        self.status, self.title = status, title


class Site:
    def __init__(self, farm: Farm, tokens: Tokens, scratch: Path) -> None:
        self.farm = farm
        self.queues = WorkQueues(farm)
        self.answers = Answers(self.queues)
        self.uploads = Uploads(scratch)
        self.downloads = Downloads(self.queues, scratch)
        self.pictures: dict[str, Picture] = {}
        """Those that pages have named lately."""
        self.templates = environment(self.redact)
        self.templates.filters["address"] = self._address_of
        for name in self.templates.list_templates():  # Or the first viewer would wait for this.
            self.templates.get_template(name)
        self._secrets = re.compile(f"{re.escape(tokens.full)}|{re.escape(tokens.read_only)}")
        self._lock = threading.Lock()

    def redact(self, text: str) -> str:
        return self._secrets.sub("***", self.farm.settings.redact(text))

    def _address_of(self, picture: Picture) -> str:
        """By its content, so that an update fetches only the pictures that have changed."""
        name = hashlib.sha256(picture.content).hexdigest()[:32]
        with self._lock:
            self.pictures[name] = self.pictures.pop(name, picture)
            if len(self.pictures) > _MOST_PICTURES:
                del self.pictures[next(iter(self.pictures))]
        return f"/pictures/{name}"


class Page:
    """The answer to one request."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.farm = self.site.farm
        self.path: str = request.scope["path"]
        self.given = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        self.query = dict(self.given)
        self.controls = controls_of(self.query)
        self.signed_in: bool = getattr(request.state, "signed_in", False)
        self.may_change: bool = getattr(request.state, "may_change", False)
        self.kept_full_token: bool = getattr(request.state, "kept_full_token", False)
        """Whether the owner's browser has just opened the read-only address."""
        self.waiting = False
        """Whether part of it is still being worked out."""
        self.outage: FarmError | None = None
        self._deadline = time.monotonic() + _PATIENCE_S

    def ask(
        self,
        work: Callable[..., T],
        *arguments: Hashable,
        work_kind: WorkKind = "database",
        **when: Any,
    ) -> Answer[T]:
        """See `Answers.get`."""
        wait_s = self._deadline - time.monotonic()
        if work_kind != "database":  # These are seldom quick, and the rest of the page is ready.
            wait_s = min(wait_s, 0.1)
        answer = self.site.answers.get(work_kind, work, *arguments, wait_s=wait_s, **when)
        self.waiting |= answer.pending or self.site.answers.predates_a_change(answer)
        if isinstance(answer.error, FarmError if work_kind == "database" else Unreachable):
            self.outage = answer.error
        return answer

    def find(self, what: str, work: Callable[..., T], *arguments: Hashable) -> Answer[T]:
        """`ask`, for the sweep or the job without which there is no page."""
        answer = self.ask(work, *arguments)
        if isinstance(answer.error, InputError):
            raise Refusal(404, f"No such {what}", str(answer.error))
        return answer

    def within(self, path: str, **changes: Any) -> Markup:
        """A link to elsewhere in this sweep, which keeps the price and the budgets."""
        return escape(address(path, [("name", self.query.get("name")), *self.controls], **changes))

    def again(self, **changes: Any) -> Markup:
        """A link to this same screen, with these changes to its address."""
        return escape(address(self.path, self.given, **changes))

    @property
    def cleared(self) -> Markup:
        """A link to this same screen, without the price and the budgets."""
        return self.again(**dict.fromkeys(dict(self.controls)))

    def require_full_token(self) -> None:
        if not self.may_change:
            raise Refusal(403, "Read-only", "This token can look, but cannot change the farm.")

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        text = self.site.templates.get_template(f"{template}.html").render(page=self, **values)
        return HTMLResponse(text, status)

    def done(self, message: str = "", go: str | None = None, stay: str | None = None) -> Response:
        """What a button gets: words to show, another screen's address, or a new one for this."""
        self.site.answers.expire()
        return JSONResponse({"message": message, "go": go, "stay": stay})

    def refuse(self, refusal: Refusal) -> Response:
        if self.request.headers.get("accept") == "application/json":
            message = as_sentence(self.site.redact(str(refusal))).replace("`", "")
            return JSONResponse({"message": message}, refusal.status)
        return self.show("refusal", refusal.status, refusal=refusal)


ThisPage = Annotated[Page, Depends(Page)]
