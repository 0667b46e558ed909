"""From station files to a running sweep."""

from collections import defaultdict

from fastapi import APIRouter, Response

from gapfarm.data.variables import WIND, in_order
from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import storable
from gapfarm_orchestrator.api.catalogue import presets
from gapfarm_orchestrator.api.farm import Farm, why_nothing_can_run
from gapfarm_orchestrator.web import launching
from gapfarm_orchestrator.web.pages.uploading import FIRST_STEP, selection_of
from gapfarm_orchestrator.web.screens import Page, ThisPage
from gapfarm_orchestrator.web.stations import Inspection, Selection, inspect_all
from gapfarm_orchestrator.web.templating import address

router = APIRouter()


@router.get("/launch")
def plan(page: ThisPage) -> Response:
    obstacle = why_nothing_can_run(page.farm.settings)  # Better said before the form is filled in.
    if not (selection := selection_of(page)):
        return page.show("launch", selection=None, obstacle=obstacle, **FIRST_STEP)
    inspection = page.ask(inspect_all, selection, work_kind="drawing", version=selection)
    forecast, sweeps = None, page.ask(Farm.status)
    if inspection.value and inspection.value.is_sound and not sweeps.pending:
        fields = launching.fields_of(page.given)
        # Which jobs are new depends on the sweeps that the farm has already.
        version = selection, tuple((each.sweep, each.state) for each in sweeps.value or ())
        forecast = page.ask(
            launching.estimate, selection, fields, work_kind="drawing", version=version, eager=True
        )
        page.waiting |= forecast.version != version and not forecast.error
    families = defaultdict(list)
    for entry in catalogue.entries().values():
        families[entry.family].append(entry)
    ticked = {text for key, text in page.given if key == "variables"}
    classes = {worker.hardware for worker in page.ask(Farm.worker_statuses).value or ()}
    classes |= {text for key, text in page.given if key == "hardware"}  # Its boards may have left.
    name = _name(page, selection)
    return page.show(
        "launch",
        selection=selection,
        obstacle=obstacle,
        inspection=inspection,
        forecast=forecast,
        name=name,
        is_taken=name in (page.ask(Farm.sweep_names).value or ()),
        classes=sorted(classes),
        families=families,
        ticked=launching.with_defaults(page.given),
        variables=in_order(ticked | _held(inspection.value)),
        presets=[("", "None"), *((key, f"{key}: {about}") for key, about in presets().items())],
        gaps=[(key, about) for key, (about, _) in launching.GAPS.items()],
        defaults=SweepSpec.model_fields,
        **FIRST_STEP,
    )


@router.post("/launch")
def submit(page: ThisPage) -> Response:
    """In this process, since an embedded farm's worker would inherit a work_kind's low priority."""
    if not (selection := selection_of(page)):
        raise InputError("these files are no longer kept; add them again")
    fields = launching.fields_of(page.given)
    sweep = launching.submit(page.farm, selection, fields, _name(page, selection))
    return page.done(go=address("/sweep", name=sweep.name))


def _name(page: Page, selection: Selection) -> str:
    """By default, as the first file is called."""
    first = selection.stations[0].file_name.partition(".")[0] if selection.stations else ""
    return storable(page.query.get("name", "")).strip() or first


def _held(inspection: Inspection | None) -> set[str]:
    """The variables that any station has. A sweep takes the wind's direction as components."""
    readings = inspection.readings.values() if inspection else ()
    summaries = [summary for each in readings for summary in each.summaries.values()]
    held = {name for each in summaries for name, found in each.variables.items() if found.valid}
    return (held | set(WIND) if {"wind_speed", "wind_dir"} <= held else held) - {"wind_dir"}
