"""From a station's file to its filled record, with no sweep between."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, at
from gapfarm.wording import argument
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.summaries import INDICES, FilledStation, in_brief
from gapfarm_orchestrator.api.values import DisplayTable
from gapfarm_orchestrator.web.answers import WorkKind
from gapfarm_orchestrator.web.pages.uploading import FIRST_STEP, selection_of
from gapfarm_orchestrator.web.plot import Plot, plot_of
from gapfarm_orchestrator.web.screens import Page, ThisPage
from gapfarm_orchestrator.web.stations import Selection, hiding, inspect_all

router = APIRouter()

Format = Literal["csv", "xlsx", "parquet", "nc"]
_FORMATS = {"csv": "CSV", "xlsx": "Excel", "parquet": "Parquet", "nc": "NetCDF"}
_SUMMARIES = {"day": "daily", "month": "monthly", "year": "yearly"}


@dataclass(frozen=True)
class Order:
    """All that decides a fill."""

    selection: Selection
    to_fill: int
    """The station's place in the selection. The others are its neighbours."""
    sweep: str
    """The one whose pick fills, if any."""
    on_workers: bool
    max_gap: str
    replace_suspect: bool
    variables: tuple[str, ...]

    @classmethod
    def of(cls, page: Page, selection: Selection) -> "Order":
        names, query = [each.file_name for each in selection.stations], page.query
        return cls(
            selection=selection,
            to_fill=names.index(query["fill"]) if query.get("fill") in names else 0,
            sweep=query.get("sweep", ""),
            on_workers="on_workers" in query and "sweep" in query,
            max_gap=query.get("max_gap", "").strip(),
            replace_suspect="replace_suspect" in query,
            variables=tuple(text for key, text in page.given if key == "variables"),
        )

    @property
    def work_kind(self) -> WorkKind:
        """A sweep's pick may train for long, and must not hold up the quick fills."""
        return "training" if self.sweep else "filling"


_latest: dict[Order, FilledStation] = {}
"""In a work_kind's process, the last fills, so that zooming and downloading fit nothing again."""


def _filled(farm: Farm, order: Order) -> FilledStation:
    if order not in _latest:
        if order.max_gap:
            with at(argument("max_gap"), setting="max_gap"):
                parse_duration(order.max_gap)
        with hiding(order.selection.folder):
            stations = [each.station(may_be_several=False) for each in order.selection.stations]
            filled = FilledStation.of(
                order.selection.loader(stations, order.to_fill),
                sweep=farm.sweep(order.sweep) if order.sweep else None,
                on_workers=order.on_workers,
                accept_code=False,
                max_gap=order.max_gap or None,
                replace_suspect=order.replace_suspect,
                variables=order.variables or None,
            )
        for old in list(_latest)[:-1]:
            del _latest[old]
        _latest[order] = filled
    return _latest[order]


@dataclass(frozen=True)
class Outcome:
    model: str
    notes: list[str]
    has_intervals: bool
    plot: Plot


def _outcome(farm: Farm, order: Order, start: int | None, end: int | None) -> Outcome:
    filled = _filled(farm, order)
    return Outcome(filled.model, filled.notes, filled.has_intervals, plot_of(filled, start, end))


def _ticked(page: Page) -> tuple[str, ...]:
    """The indices as `--index` takes them, each with any number that was typed beside it."""
    names = [name for key, name in page.given if key == "index"]
    return tuple(f"{name}:{page.query.get(name, '').strip()}".rstrip(":") for name in names)


@dataclass(frozen=True)
class IndexTable:
    table: DisplayTable
    notes: list[str]


def _index_table(farm: Farm, order: Order, by: str, index: tuple[str, ...]) -> IndexTable:
    filled = _filled(farm, order)
    summary = filled.summarise(None, by=by, index=index)
    notes = [note for note in summary.attrs["notes"] if note not in filled.filled.notes]
    return IndexTable(DisplayTable("Indices", *in_brief(summary)), notes)


def _written(
    farm: Farm, order: Order, what: str, form: str, index: tuple[str, ...], folder: Path
) -> Path:
    filled = _filled(farm, order)
    stem = order.selection.stations[order.to_fill].file_name.removesuffix(".gz").rpartition(".")[0]
    stem = stem or "station"
    with hiding(folder):
        if what in _SUMMARIES:
            path = folder / f"{stem}-{_SUMMARIES[what]}.{'csv' if form == 'nc' else form}"
            filled.summarise(path, by=what, index=index)
            return path
        return filled.write(folder / f"{stem}-filled.{form}")[-1 if what == "about" else 0]


@router.get("/fill")
def fill(
    page: ThisPage,
    start: Annotated[int | None, Query(alias="from")] = None,
    end: Annotated[int | None, Query(alias="to")] = None,
) -> Response:
    if not (selection := selection_of(page)):
        return page.show("fill", selection=None, **FIRST_STEP)
    order, outcome, indices = Order.of(page, selection), None, None
    inspection = page.ask(
        inspect_all, selection, order.to_fill, work_kind="filling", version=selection
    )
    if inspection.value and inspection.value.is_sound:
        outcome = page.ask(_outcome, order, start, end, work_kind=order.work_kind, version=order)
        if index := _ticked(page):
            by = "year" if page.query.get("by") == "year" else "month"
            indices = page.ask(
                _index_table, order, by, index, work_kind=order.work_kind, version=order
            )
    return page.show(
        "fill",
        selection=selection,
        order=order,
        inspection=inspection,
        outcome=outcome,
        kinds=INDICES,
        indices=indices,
        sweeps=page.ask(Farm.sweep_names).value or [],
        formats=_FORMATS,
        **FIRST_STEP,
    )


@router.post("/fill/download")
def download(
    page: ThisPage,
    what: Annotated[Literal["record", "about", "day", "month", "year"], Form()],
    form: Annotated[Format, Query(alias="format")] = "csv",
) -> Response:
    selection = selection_of(page)
    if not (selection and selection.stations):
        raise InputError("these files are no longer kept; add them again")
    order, queues = Order.of(page, selection), page.site.queues
    folder = Path(tempfile.mkdtemp(prefix=".", dir=selection.folder))
    task = (_written, order, what, form, _ticked(page), folder)
    path = queues.queue(order.work_kind, lambda: queues.call(order.work_kind, *task)[0]).result()
    tidy = BackgroundTask(shutil.rmtree, folder, ignore_errors=True)
    return FileResponse(
        path, filename=path.name, media_type="application/octet-stream", background=tidy
    )
