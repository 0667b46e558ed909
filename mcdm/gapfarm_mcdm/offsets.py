"""How the boards of one class differ on the reference job, and whether that decides anything."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from gapfarm.store.tables import Worker
from gapfarm_mcdm.matrix import UNITS
from gapfarm_mcdm.results import Result

_POWER_BEHIND = {"energy_j": "power_w", "impute_energy_j": "impute_power_w"}


@dataclass(frozen=True)
class Offset:
    """A board against the median board of its class. None where it was not measured."""

    time_ratio: float | None
    """1.05 for a board that takes 5% longer."""
    power_w: float | None
    idle_power_w: float | None


def board_offsets(workers: Sequence[Worker]) -> dict[str, Offset]:
    """By worker name, from the rows of one class. Restarts count once, at their median."""
    seconds = _against_median((worker.name, worker.reference_s) for worker in workers)
    loaded = _against_median((worker.name, worker.reference_power_w) for worker in workers)
    idle = _against_median((worker.name, worker.idle_power_w) for worker in workers)
    return {
        name: Offset(
            time_ratio=seconds[name][0] / seconds[name][1] if name in seconds else None,
            power_w=loaded[name][0] - loaded[name][1] if name in loaded else None,
            idle_power_w=idle[name][0] - idle[name][1] if name in idle else None,
        )
        for name in sorted({worker.name for worker in workers})
    }


def on_median_board(result: Result, offsets: Mapping[str, Offset], *, at_idle: bool) -> Result:
    """The result as the median board might have measured it.

    A job's load lies between idle and the reference job's, so callers try the offset of each.
    """
    offset = offsets.get(result.worker or "")
    if offset is None:
        return result
    ratio = offset.time_ratio or 1.0
    extra_w = (offset.idle_power_w if at_idle else offset.power_w) or 0.0
    figures = dict(result.figures)
    for name, value in result.figures.items():
        if UNITS[name] == "W":
            figures[name] = value - extra_w
        elif UNITS[name] in ("s", "J"):
            power_w = result.figures.get(_POWER_BEHIND.get(name, ""))
            figures[name] = value / ratio * (1 - extra_w / power_w if power_w else 1)
    return replace(result, figures=figures)


def _against_median(readings: Iterable[tuple[str, float | None]]) -> dict[str, tuple[float, float]]:
    """Each board's own reading, and that of the median board."""
    by_board = defaultdict(list)
    for name, reading in readings:
        if reading:
            by_board[name].append(reading)
    own = {name: median(found) for name, found in by_board.items()}
    return {name: (reading, median(own.values())) for name, reading in own.items()}
