"""How the boards of one class differ on the reference job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from gapfarm.store.tables import WorkerRow


@dataclass(frozen=True)
class Offset:
    """A board against the median board of its class. None where it was not measured."""

    time_ratio: float | None
    """1.05 for a board that takes 5% longer."""
    power_w: float | None
    idle_power_w: float | None


def board_offsets(workers: Sequence[WorkerRow]) -> dict[str, Offset]:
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


def _against_median(readings: Iterable[tuple[str, float | None]]) -> dict[str, tuple[float, float]]:
    """Each board's own reading, and that of the median board."""
    by_board = defaultdict(list)
    for name, reading in readings:
        if reading:
            by_board[name].append(reading)
    own = {name: median(found) for name, found in by_board.items()}
    return {name: (reading, median(own.values())) for name, reading in own.items()}
