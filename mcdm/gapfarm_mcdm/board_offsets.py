"""How the boards of one class differ on the reference job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Protocol


class Board(Protocol):
    """What a worker measured of itself as it joined. Each restart is one."""

    name: str
    host: str
    reference_s: float | None
    reference_power_w: float | None
    idle_power_w: float | None


@dataclass(frozen=True)
class Offset:
    """A board against the median board of its class. None where it was not measured."""

    time_ratio: float | None
    """1.05 for a board that takes 5% longer."""
    power_w: float | None
    idle_power_w: float | None


def board_offsets(boards: Sequence[Board]) -> dict[str, Offset]:
    """By worker name. The workers of one machine share its speed, whatever each one timed."""
    seconds = _against_median((board.host, board.reference_s) for board in boards)
    idle, loaded = power_readings(boards)
    hosts = {board.name: board.host for board in boards}
    return {
        name: Offset(
            time_ratio=seconds[host][0] / seconds[host][1] if host in seconds else None,
            power_w=loaded[name][0] - loaded[name][1] if name in loaded else None,
            idle_power_w=idle[name][0] - idle[name][1] if name in idle else None,
        )
        for name, host in sorted(hosts.items())
    }


def power_readings(boards: Sequence[Board]) -> list[dict[str, tuple[float, float]]]:
    """At idle and then under the reference job: each worker's watts, and the median board's."""
    return [
        _against_median((board.name, board.idle_power_w) for board in boards),
        _against_median((board.name, board.reference_power_w) for board in boards),
    ]


def _against_median(readings: Iterable[tuple[str, float | None]]) -> dict[str, tuple[float, float]]:
    """Each board's own reading, and the median board's. Restarts count once, at their median."""
    by_board = defaultdict(list)
    for name, reading in readings:
        if reading:
            by_board[name].append(reading)
    own = {name: median(found) for name, found in by_board.items()}
    return {name: (reading, median(own.values())) for name, reading in own.items()}
