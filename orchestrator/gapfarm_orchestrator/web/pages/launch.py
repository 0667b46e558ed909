"""From station files to a running sweep."""

from collections import defaultdict
from pathlib import Path

from fastapi import APIRouter, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from gapfarm.data.variables import STANDARD, WIND
from gapfarm.errors import FarmError
from gapfarm.models import catalogue
from gapfarm.sweep.spec import SweepSpec
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.sweeps.presets import PRESETS
from gapfarm_orchestrator.sweeps.processes import worker_command
from gapfarm_orchestrator.web import launching
from gapfarm_orchestrator.web.guard import MAX_UPLOAD_MB, UPLOAD_PATH
from gapfarm_orchestrator.web.site import Page, Refusal, ThisPage
from gapfarm_orchestrator.web.templating import address
from gapfarm_orchestrator.web.uploads import MAX_FILES, station_files

router = APIRouter()

_FIRST_MODELS = ("naive", "StationFill")
"""What the form starts with. They take seconds, on any worker."""


@router.get("/launch")
def choose_files(page: ThisPage) -> Response:
    obstacle = None
    try:
        if page.farm.settings.embedded:
            worker_command()
    except FarmError as error:  # Better said now than once the form has been filled in.
        obstacle = error
    return page.show("upload", obstacle=obstacle, most_mb=MAX_UPLOAD_MB, most_files=MAX_FILES)


@router.post(UPLOAD_PATH)
def upload(page: ThisPage, files: list[UploadFile]) -> Response:
    key = page.site.uploads.keep(files)
    models = [("models", model) for group in _FIRST_MODELS for model in catalogue.expand(group)]
    name = station_files(_folder(page, key))[0].name.partition(".")[0]
    return page.done(go=address(f"/launch/{key}", models, name=name))


@router.get("/launch/{key}")
def plan(page: ThisPage, key: str) -> Response:
    folder, fields = _folder(page, key), launching.fields_of(page.given)
    reading = tuple(field for field in fields if field[0] in launching.READING)
    stations = page.ask(launching.inspect_all, folder, reading, lane="drawing", version=key)
    forecast = None
    if stations.value:
        forecast = page.ask(launching.estimate, folder, fields, lane="drawing", version=key)
    families = defaultdict(list)
    for entry in catalogue.entries().values():
        families[entry.family].append(entry)
    return page.show(
        "launch",
        files=station_files(folder),
        stations=stations,
        forecast=forecast,
        classes=sorted({w.hardware for w in page.ask(Farm.worker_statuses).value or ()}),
        families=families,
        variables=[name for name in STANDARD if name in _held(stations.value or {})],
        presets=[
            ("", "None"),
            *((name, f"{name}: {each.about}") for name, each in PRESETS.items()),
        ],
        gaps=[(key, about) for key, (about, _) in launching.GAPS.items()],
        defaults=SweepSpec.model_fields,
    )


@router.post("/launch/{key}")
async def submit(page: ThisPage, key: str) -> Response:
    """In this process, since an embedded farm's worker would inherit a lane's low priority."""
    async with page.request.form(max_files=0) as form:
        fields = launching.fields_of(form.multi_items())
    sweep = await run_in_threadpool(launching.submit, page.farm, _folder(page, key), fields)
    page.site.uploads.discard(key)
    return page.done(go=address("/sweep", name=sweep.name))


def _held(stations: dict[str, launching.Inspection]) -> set[str]:
    """The variables that every station has. A sweep takes the wind's direction as components."""
    every = [
        {n for n, v in each.summary.variables.items() if v.valid} for each in stations.values()
    ]
    held = set.intersection(*every) if every else set()
    return (held | set(WIND) if {"wind_speed", "wind_dir"} <= held else held) - {"wind_dir"}


def _folder(page: Page, key: str) -> Path:
    page.require_full_token()
    if not (folder := page.site.uploads.folder(key)):
        advice = "They have been submitted, or were not kept. Upload them again under Launch."
        raise Refusal(404, "These files are gone", advice)
    return folder
