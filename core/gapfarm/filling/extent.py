"""The stretch of time to write, which `--start` and `--end` may make shorter or longer."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Ints
from gapfarm.data import limits, timing
from gapfarm.data.quality.marks import Mark
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.forms import from_arguments
from gapfarm.wording import argument

Moment: TypeAlias = str | date
"""Such as "2024-03-01" or "2024-03-01 14:30"."""


@dataclass(frozen=True)
class Extent:
    """Both ends are included, and on the station's clock. None stands for the record's own end."""

    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def of(cls, start: Moment | None, end: Moment | None) -> "Extent":
        """They are written as a mark's are, so a date alone is its whole day."""
        first = from_arguments(Mark, {"mark": "good", "start": start}).start
        last = from_arguments(Mark, {"mark": "good", "end": end}).end
        if first and last and first > last:
            raise InputError(f"{argument('start')} must not come after {argument('end')}")
        return cls(first, last)

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    @property
    def stated(self) -> dict[str, str]:
        """For the provenance."""
        return {name: str(moment) for name, moment in vars(self).items() if moment}

    def holds(self, stamps: NDArray[np.datetime64]) -> Bools:
        first = np.datetime64(self.start or datetime.min, "s")
        return (stamps >= first) & (stamps <= np.datetime64(self.end or datetime.max, "s"))

    def completed(self, record: Record) -> Record:
        """The record with a row wherever a reading was due, in its own time or in this one."""
        if not self:
            return record.completed()
        first, last = record.station_stamps[[0, -1]].tolist()
        before_s = int((first - (self.start or first)).total_seconds())
        after_s = int(((self.end or last) - last).total_seconds())
        added = (max(before_s, 0) + max(after_s, 0)) // record.step_s
        if added > min(limits.MAX_STEPS, (limits.MAX_STEPS_FOR_A_ROW - 2) * len(record)):
            raise InputError(
                f"the record runs from {first} to {last}, and is too short to fill {added:,} "
                f"more rows; check {argument('start')} and {argument('end')}"
            )
        beyond = [_at_least(-before_s, record.times[:1], record.step_s)] if before_s > 0 else []
        beyond += [_at_least(after_s, record.times[-1:], record.step_s)] if after_s > 0 else []
        longer = record.completed(beyond)
        is_wanted = self.holds(longer.station_stamps)
        if is_wanted.sum() < 2:
            raise InputError(
                f"{argument('start')} and {argument('end')} leave fewer than two rows; "
                f"the record runs from {first} to {last}"
            )
        rows = np.flatnonzero(is_wanted | np.isin(longer.times, record.times[[0, -1]]))
        return longer.at(np.arange(rows[0], rows[-1] + 1))


def _at_least(away_s: int, time: Ints, step_s: int) -> int:
    """A time at which a reading was due, a little over `away_s` from that of another."""
    stride_s = step_s if DAY_S % step_s else DAY_S  # Whole days keep an observer's hours.
    strides = np.sign(away_s) * (abs(away_s) // stride_s + 2)
    if step_s % timing.MONTH_S == 0:
        return int(timing.months_later(time, strides * step_s // timing.MONTH_S)[0])
    return int(time[0] + strides * stride_s)
