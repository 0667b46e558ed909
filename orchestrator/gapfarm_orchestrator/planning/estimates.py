"""How long jobs will take."""

from collections.abc import Sequence

from gapfarm.models import catalogue
from gapfarm.store.progress import Tally


def worker_seconds_left(tallies: Sequence[Tally]) -> float | None:
    """The work left on one class, judged by the jobs that it has finished, if any."""
    done = {tally.model: tally for tally in tallies if tally.state == "done"}
    if not done:
        return None
    pace = sum(t.spent_s for t in done.values()) / sum(_cost(t) * t.count for t in done.values())
    left_s = 0.0
    for tally in tallies:
        if tally.state in ("queued", "running"):
            seen = done.get(tally.model)
            each_s = seen.spent_s / seen.count if seen else pace * _cost(tally)
            left_s += max(each_s * tally.count - tally.spent_s, 0)
    return left_s


def _cost(tally: Tally) -> float:
    entry = catalogue.entries().get(tally.model or "")
    return max(entry.cost, 0.1) if entry else 1.0
