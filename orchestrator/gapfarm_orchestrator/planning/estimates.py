"""How long jobs will take, and so in which order they should run."""

from collections.abc import Mapping, Sequence

from gapfarm.models.entry import Entry
from gapfarm.models.interface import Params
from gapfarm.store.history import Pace
from gapfarm.store.links import PlannedJob

JOB_WORK = 0.1
"""What any job takes, however trivial."""
IMPUTE_SHARE = 0.02
"""Of a job that fits too."""

_ROWS_OF_COST = 2016
_LIKELY_WORKERS = 4


def work_of(entry: Entry, params: Params, rows: float) -> float:
    epochs = params["epochs"] / entry.params["epochs"] if "epochs" in entry.params else 1
    return JOB_WORK + entry.cost * epochs * rows / _ROWS_OF_COST


def in_order(
    jobs: Sequence[PlannedJob], paces: Mapping[str, Pace], workers: int
) -> list[PlannedJob]:
    """Repeat by repeat, and long jobs first, so that the short ones fill the gaps at the end.

    Measured jobs go before the others, since each change between the two leaves cores idle.
    A job so long that it would outlast the rest of its repeat goes ahead of all repeats.
    """
    seconds = [paces[job.hardware].seconds(job.model, job.work) for job in jobs]
    repeats = len({job.repeat for job in jobs})
    long_s = sum(seconds) / max(repeats, 1) / max(workers, _LIKELY_WORKERS) / 2
    keys = [
        (not job.measured, -1 if s > long_s else job.repeat, -s)
        for job, s in zip(jobs, seconds, strict=True)
    ]
    return [jobs[index] for index in sorted(range(len(jobs)), key=keys.__getitem__)]
