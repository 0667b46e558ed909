"""Whose code may run where. Workers give their own consent, with `--accept-code`.

| Code that came     | Is queued or run here                                                    |
|--------------------|--------------------------------------------------------------------------|
| From a user's file | At once. The home keeps its hash, so `fill --sweep` later knows it again |
| In an archive      | Only with `accept_code`. An imported sweep `awaits_consent` until then   |
| From the farm      | By `fill --sweep` only with `accept_code`, unless the home knows it      |
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gapfarm.errors import InputError
from gapfarm.settings import Settings
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep, save_sweep
from gapfarm.wording import either


def refusal(holder: str, models: Iterable[str], otherwise: str = "") -> InputError:
    """`holder` is what brought the code, such as "the archive"."""
    files = ", ".join(f"{name}.py" for name in models)
    allow = either(
        python="accept_code=True",
        command_line="--accept-code",
        page="--accept-code on the command line",
    )
    return InputError(
        f"{holder} holds code ({files}), which could do anything that you can. "
        f"If you have read it or trust its author, allow it with {allow}{otherwise}"
    )


def remember(settings: Settings, sources: Iterable[str]) -> None:
    """This user has submitted or accepted these. A read-only home only means being asked again."""
    for source in sources:
        with suppress(OSError):
            _note_of(settings, source).parent.mkdir(parents=True, exist_ok=True)
            _note_of(settings, source).touch()


def is_remembered(settings: Settings, source: str) -> bool:
    return _note_of(settings, source).exists()


def _note_of(settings: Settings, source: str) -> Path:
    digest = hashlib.sha256(source.encode(errors="replace")).hexdigest()
    return settings.home / "accepted-code" / digest


def before_going_on(db: Database, name: str, *, accept_code: bool) -> None:
    """Raises if the sweep was imported with code, unless that is accepted now or was before."""
    with db.planning_lock(name) as connection:
        spec = find_sweep(connection, name).spec
        if spec.get("awaits_consent"):
            if not accept_code:
                raise refusal(f'the imported sweep "{name}"', spec["code"])
            save_sweep(connection, name, spec=spec | {"awaits_consent": None})
            remember(db.settings, spec["code"].values())
