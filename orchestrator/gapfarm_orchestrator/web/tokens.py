"""The page's two tokens: one that may change the farm, and one that may only look."""

import hmac
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from gapfarm.errors import InputError
from gapfarm.files import make_folder, replacing
from gapfarm_orchestrator.api.credentials import PLAIN_PASSWORD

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
