"""The workers: what each is doing, and what ran where."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Form, Response

from gapfarm.durations import parse_duration
from gapfarm.states import AttemptOutcome
from gapfarm_orchestrator.api.farm import Farm, WorkerStatus
from gapfarm_orchestrator.api.values import AbsentWorker, Spell, Timeline
from gapfarm_orchestrator.web.screens import ThisPage

router = APIRouter()

Window = Literal["10min", "1h", "6h", "24h", "7d"]
_MOST_BARS, _MOST_BARS_A_WORKER = 2000, 400
_COLOURS = 6


@dataclass(frozen=True)
class Boards:
    workers: list[WorkerStatus]
    absent: list[AbsentWorker]
    timeline: Timeline
    colours: list[str]
    """The models that took the most time, each of which has its colour."""

    @property
    def running(self) -> dict[str, list[Spell]]:
        found = defaultdict(list)
        for spell in self.timeline.spells:
            if spell.outcome == AttemptOutcome.RUNNING:
                found[spell.worker].append(spell)
        return found


def _boards(farm: Farm, last: str) -> Boards:
    workers = farm.worker_statuses()
    bars = min(_MOST_BARS // max(len(workers), 1) + 1, _MOST_BARS_A_WORKER)
    timeline = farm.timeline(last, resolution=f"{math.ceil(parse_duration(last) / bars)}s")
    spent_s: Counter[str] = Counter()
    for spell in timeline.spells:
        if spell.what and spell.what != "mask":
            spent_s[spell.what] += round(spell.ended_at - spell.started_at + 0.5)
    colours = sorted(name for name, _ in spent_s.most_common(_COLOURS))
    return Boards(workers, farm.absent_workers(), timeline, colours)


@router.get("/boards")
def boards(page: ThisPage, last: Window = "1h") -> Response:
    return page.show("boards", boards=page.ask(_boards, last), last=last, windows=get_args(Window))


@router.post("/boards/drain")
def drain(page: ThisPage, worker: Annotated[str, Form()]) -> Response:
    page.farm.drain(worker)
    return page.done(f"{worker} leaves once its job is done.")
