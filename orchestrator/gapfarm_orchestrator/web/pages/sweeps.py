"""The list of sweeps, and how far one has come: its grid, jobs, failures, trials and rounds.

Each job has a screen too, with its attempts, log, power trace, and fills over the truth.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Path, Query, Response

from gapfarm.wording import count
from gapfarm_orchestrator.api.drawn import Picture, job_pictures, shades
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.values import FailureGroup, JobDetails, Rows
from gapfarm_orchestrator.web.pages.results import ask_standings
from gapfarm_orchestrator.web.pages.sweep_head import ask_counts, ask_head
from gapfarm_orchestrator.web.screens import ThisPage

router = APIRouter()

_JOBS_A_PAGE = 100
_STATIONS_A_PAGE = 24
_SHADES = 5
_FILTERS = {**{key: key for key in ("model", "station", "state", "cause")}, "class": "hardware"}
"""The column that each key of the address filters. `hardware` there is a control of the ranking."""

Offset = Annotated[int, Query(ge=0, lt=2**30)]


@dataclass(frozen=True)
class ModelGrid:
    """One hardware class's models, against its stations or its rounds."""

    hardware: str
    models: list[str]
    columns: list[Any]
    cells: dict[tuple[str, Any], dict[str, Any]]
    dropped: dict[str, str]

    @classmethod
    def each_of(cls, rows: Rows, across: str, order: list[str]) -> list["ModelGrid"]:
        by_class: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in rows.dicts():
            by_class[row["hardware"]].append(row)
        return [cls._of(hardware, own, across, order) for hardware, own in by_class.items()]

    @classmethod
    def _of(
        cls, hardware: str, rows: list[dict[str, Any]], across: str, order: list[str]
    ) -> "ModelGrid":
        cells = {(row["model"], row[across]): row for row in rows}
        present = dict.fromkeys(row["model"] for row in rows)
        models = [model for model in dict.fromkeys([*order, *present]) if model in present]
        columns = sorted({row[across] for row in rows})
        for column in columns:
            scored = [c for m in models if (c := cells.get((m, column))) and c["mae"] is not None]
            for cell, share in zip(scored, shades([each["mae"] for each in scored]), strict=True):
                cell["shade"] = int(share * (_SHADES - 1))
        dropped = {row["model"]: row["dropped"] for row in rows if row["dropped"]}
        return cls(hardware, models, columns, cells, dropped)


def _grid(farm: Farm, name: str) -> list[ModelGrid]:
    sweep = farm.sweep(name)
    return ModelGrid.each_of(sweep.grid(), "station", sweep.spec()["models"])


def _rounds(farm: Farm, name: str) -> list[ModelGrid]:
    """The models that lasted longest come first."""
    rows = farm.sweep(name).rounds()
    latest_first = sorted(rows.dicts(), key=lambda row: (-row["round"], bool(row["dropped"])))
    return ModelGrid.each_of(rows, "round", [row["model"] for row in latest_first])


def _jobs(farm: Farm, name: str, where: tuple[tuple[str, str], ...], order: str, at: int) -> Rows:
    return farm.sweep(name).jobs(dict(where), order=order, limit=_JOBS_A_PAGE + 1, offset=at)


def _failures(farm: Farm, name: str) -> dict[str, list[FailureGroup]]:
    return farm.sweep(name).failures_by_cause()


@dataclass(frozen=True)
class Searches:
    """One model's."""

    cases: dict[tuple[str, str, str, int], list[dict[str, Any]]]
    """By class, station, scenario and repeat: the trials and checks, and then the tuned job."""
    choices: list[list[dict[str, Any]]]
    """The tuned jobs, grouped by what was chosen and why. Cases of one search stand together."""


def _searches(farm: Farm, name: str, model: str, station: str) -> Searches:
    sweep, cases, choices = farm.sweep(name), defaultdict(list), defaultdict(list)
    for best in (False, True):
        for row in sweep.trial_rows(best=best).dicts():
            if row["model"] == model and station in ("", row["station"]):
                cases[row["hardware"], row["station"], row["scenario"], row["repeat"]].append(row)
                if best:
                    choices[row["hardware"], row["trial"], row["changes"], row["note"]].append(row)
    return Searches(dict(cases), list(choices.values()))


@router.get("/")
def sweeps(page: ThisPage) -> Response:
    statuses, workers = page.ask(Farm.status), page.ask(Farm.worker_statuses)
    return page.show("sweeps", statuses=statuses, workers=workers)


@router.get("/sweep")
def overview(page: ThisPage, name: str, offset: Offset = 0) -> Response:
    head = ask_head(page, name)
    grid = ask_counts(page, head, _grid, name)
    standings = ask_standings(page, name, head)
    shown = {"offset": offset, "most": _STATIONS_A_PAGE}
    return page.show("overview", name=name, head=head, grid=grid, standings=standings, **shown)


@router.get("/sweep/jobs")
def jobs(page: ThisPage, name: str, order: str = "job_id", offset: Offset = 0) -> Response:
    where = tuple((by, page.query[key]) for key, by in _FILTERS.items() if page.query.get(key))
    head = ask_head(page, name)
    rows = ask_counts(page, head, _jobs, name, where, order, offset)
    shown = {"order": order, "offset": offset, "most": _JOBS_A_PAGE}
    return page.show(
        "jobs", name=name, head=head, rows=rows, grid=ask_counts(page, head, _grid, name), **shown
    )


@router.get("/sweep/failures")
def failures(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    return page.show(
        "failures", name=name, head=head, causes=ask_counts(page, head, _failures, name)
    )


@router.get("/sweep/race")
def race(page: ThisPage, name: str) -> Response:
    head = ask_head(page, name)
    rounds, winners = ask_counts(page, head, _rounds, name), {}
    for matrix in rounds.value or ():
        among = {"hardware": matrix.hardware} if len(rounds.value or ()) > 1 else {}
        winners[matrix.hardware] = ask_standings(page, name, head, **among)
    return page.show("race", name=name, head=head, rounds=rounds, winners=winners)


@router.get("/sweep/trials")
def trials(page: ThisPage, name: str, model: str = "", station: str = "") -> Response:
    head = ask_head(page, name)
    grid = ask_counts(page, head, _grid, name)
    dropped = {each for matrix in grid.value or () for each in matrix.dropped}
    finalists_first = sorted(head.value.tunable if head.value else (), key=dropped.__contains__)
    model = model or next(iter(finalists_first), "")
    searches = None
    if model and head.value:
        searches = page.ask(_searches, name, model, station, work_kind="ranking", **head.value.when)
    return page.show("trials", name=name, head=head, model=model, searches=searches, grid=grid)


@router.post("/sweep/retry")
def retry(
    page: ThisPage,
    name: Annotated[str, Form()],
    model: Annotated[str, Form()] = "",
    station: Annotated[str, Form()] = "",
    disturbed: Annotated[bool, Form()] = False,
) -> Response:
    queued = page.farm.sweep(name).retry(
        disturbed=disturbed, models=[model] if model else (), stations=[station] if station else ()
    )
    return page.done(f"{count(queued, 'job')} queued again.")


@router.post("/sweep/control")
def control(
    page: ThisPage,
    name: Annotated[str, Form()],
    action: Annotated[Literal["pause", "resume", "cancel"], Form()],
) -> Response:
    sweep = page.farm.sweep(name)
    act, said = {
        "pause": (sweep.pause, "Paused. Jobs that are running will finish."),
        "resume": (sweep.resume, "Resumed."),
        "cancel": (sweep.cancel, "Cancelled. Its results stay."),
    }[action]
    act()
    return page.done(said)


def _details(farm: Farm, job_id: int) -> JobDetails:
    """Without the series, which is large and only drawn."""
    return replace(farm.job(job_id), case=None)


def _pictures(farm: Farm, job_id: int) -> list[Picture]:
    return job_pictures(farm.job(job_id))


@router.get("/jobs/{job_id}")
def job(page: ThisPage, job_id: Annotated[int, Path(ge=1, lt=2**31)], name: str = "") -> Response:
    """Sweeps share jobs. `name` is the one that the viewer came from, and that Retry acts on."""
    found, pictures = page.find("job", _details, job_id), None
    result = next((a for a in found.value.attempts if a["stands"]), None) if found.value else None
    if found.value and result and (found.value.fills or found.value.power):
        pictures = page.ask(_pictures, job_id, work_kind="drawing", version=result["attempt"])
    places = found.value.places if found.value else []
    own = [place for place in places if place["sweep"] == name] or places
    shown = {"found": found, "result": result, "pictures": pictures}
    return page.show("job", job_id=job_id, places=own, **shown)
