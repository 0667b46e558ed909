"""Adding and removing files, for Fill and Launch alike."""

import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response, UploadFile

from gapfarm.data.units import units_of
from gapfarm.data.variables import STANDARD, WIND
from gapfarm_orchestrator.web.guard import UPLOAD_PATH
from gapfarm_orchestrator.web.screens import Page, ThisPage
from gapfarm_orchestrator.web.stations import NO_COLUMN, REFERENCE, Selection
from gapfarm_orchestrator.web.templating import address
from gapfarm_orchestrator.web.uploads import MAX_FILES, MAX_MB

router = APIRouter()

FIRST_STEP: dict[str, Any] = {
    "most_files": MAX_FILES,
    "most_mb": MAX_MB,
    "no_column": NO_COLUMN,
    "units": {name: [u.name for u in units_of(name)] for name in STANDARD if name not in WIND},
}
"""What uploads.html needs."""


def selection_of(page: Page) -> Selection | None:
    """None before any file has come, and for a guest, who may not see another's files."""
    uploads = page.site.uploads.files(page.query.get("files", "")) if page.may_change else []
    return Selection.of(uploads, page.query) if uploads else None


@router.post(UPLOAD_PATH)
def add(page: ThisPage, files: list[UploadFile], role: Annotated[str, Form()] = "") -> Response:
    """The screen sends its own query along, and gets it back with these files in it."""
    key = page.query.get("files") or secrets.token_hex(12)
    names = page.site.uploads.add(key, files)
    roles = {f"role@{name}": role for name in names if role == REFERENCE}
    return page.done(stay=address("", page.given, files=key, **roles))


@router.post(f"{UPLOAD_PATH}/remove")
def remove(page: ThisPage, file: Annotated[str, Form()]) -> Response:
    page.site.uploads.remove(page.query.get("files", ""), file)
    kept = [pair for pair in page.given if pair[0].partition("@")[2] != file]
    key = page.query.get("files") if selection_of(page) else None
    return page.done(stay=address("", kept, files=key) or "?")
