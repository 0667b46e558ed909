"""Turns a running total of rain into the amount that fell before each row.

A real counter does more than rise. It is reset, wraps round or is emptied; it glitches, or reads 0
while its sensor is down; and a gauge that weighs its catch is noisy, and loses water to the air.

Every decision looks a few days around it at most, so the last weeks of a growing file give the
same amounts as the whole file. Depths here are in mm, or in the file's unit if that is unknown.
"""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.durations import DAY_S, HOUR_S

LONGEST_OUTAGE_S = 7 * DAY_S
"""What a counter gained during a longer one is not shared out among the steps."""

_SUMMER_TIME_S = 1.25 * HOUR_S
"""Summer time may move a daily reset by an hour."""
_BRIEF_S = 6 * HOUR_S
_SLIP = 3.0
"""mm. A greater fall is no noise."""
_FEWEST_SLIPS = 6
"""A counter that slips back so often in a week is noisy."""
_BEYOND_NOISE = 3.5
"""A rise is rain if it is so many times the size of the falls, which are all noise."""
_FULL_SCALES = np.unique(
    [
        *(size * 10.0**power for size in (1, 2.54) for power in range(2, 6)),
        *(tip * 2**bits for tip in (0.01, 0.1, 0.2, 0.254, 1) for bits in (8, 10, 12, 15, 16)),
    ]
)
"""The depths at which counters wrap: round numbers of mm or inches, or of bits that count tips."""


@dataclass(frozen=True, eq=False)
class Increases:
    """What a running total rose by at each reading."""

    amounts: Floats
    """Since the sound reading before. NaN where that is unknown, and at a stray reading."""
    strays: Bools
    """Readings that left the counter's level, to which later ones came back."""


def increases(levels: Floats, times: Ints) -> Increases:
    """Of two or more readings of a counter, in order of time."""
    step_s = timing.median_step(times)
    noise = _noise(levels, times, step_s)
    reset_s = daily_reset(levels, times)
    strays = _strays(levels, times, noise, reset_s, step_s)
    amounts, sound = np.full(len(levels), np.nan), ~strays
    if sound.sum() > 1:
        amounts[sound] = _rises(levels[sound], times[sound], noise[sound], reset_s, step_s)
    return Increases(amounts, strays)


def daily_reset(levels: Floats, times: Ints) -> int | None:
    """The time of day at which the counter starts again, if it does so each day that has rain.

    Showers end at any hour, and a month's total passes most midnights without falling.
    """
    falls = (levels[1:] < levels[:-1] / 2) & (np.diff(times) <= 3 * HOUR_S)
    fall_times = times[1:][falls]
    if not len(fall_times):
        return None
    of_day_s = fall_times % DAY_S
    usual = of_day_s[of_day_s // 600 == timing.most_common(of_day_s // 600)[0]]
    reset_s = timing.most_common(usual)[0]
    if len(usual) < 2 and min(reset_s, DAY_S - reset_s) > HOUR_S:
        return None
    days = np.arange(times[0] // DAY_S, times[-1] // DAY_S + 2) * DAY_S + reset_s
    before = np.searchsorted(times, days - _SUMMER_TIME_S) - 1
    after = np.searchsorted(times, days + _SUMMER_TIME_S, side="right") - 1
    seen = (before >= 0) & (after > before) & (days <= times[-1])
    fallen = np.r_[0, np.cumsum(levels[1:] < 0.9 * levels[:-1])]
    fell, was_up = fallen[after[seen]] > fallen[before[seen]], levels[before[seen]] > 0
    return reset_s if was_up.any() and fell[was_up].mean() >= 0.7 else None


def is_at(times: Ints, reset_s: int | None) -> Bools:
    """Which of these times are those of a daily reset."""
    if reset_s is None:
        return np.zeros(len(times), dtype=bool)
    return np.abs((times - reset_s + DAY_S // 2) % DAY_S - DAY_S // 2) <= _SUMMER_TIME_S


def _cloudburst(step_s: float) -> float:
    """A depth that seldom falls in one step: 25 mm in an hour, or 10 mm in ten minutes."""
    return 25 * max(step_s / HOUR_S, 1 / 6) ** 0.5


def _sums_around(values: Floats | Bools, times: Ints, step_s: float) -> Floats:
    """For each value, the sum of those of its own day and of three days on either side.

    A slow logger has too few readings in a day, so it has longer periods in place of days.
    """
    days = (times // max(DAY_S, 8 * round(step_s))).astype(np.int64)
    days -= days[0]
    return np.convolve(np.bincount(days, values), np.ones(7))[3:][days]


def _noise(levels: Floats, times: Ints, step_s: float) -> Floats:
    """The greatest change that noise can explain at each reading; 0 for a clean counter."""
    falls = -np.diff(levels, prepend=levels[0])
    slips = (falls > 0) & (falls <= _SLIP) & (levels != 0)
    if slips.sum() < _FEWEST_SLIPS:
        return np.zeros(len(levels))
    number = _sums_around(slips, times, step_s)
    usual = _sums_around(falls * slips, times, step_s) / number.clip(1)
    return np.where(number >= _FEWEST_SLIPS, 6 * usual, 0.0)


def _strays(
    levels: Floats, times: Ints, noise: Floats, reset_s: int | None, step_s: float
) -> Bools:
    """Each fall is tried as the end of a peak, and then as the start of a dip."""
    strays, brief_s = np.zeros(len(levels), dtype=bool), max(_BRIEF_S, 2 * step_s)
    falls, cloudburst = np.flatnonzero(np.diff(levels) < -noise[1:]) + 1, _cloudburst(step_s)
    if reset_s is not None:  # A reset comes at its own minute, in summer and in winter.
        off_s = np.abs((times[falls] - reset_s + HOUR_S // 2) % HOUR_S - HOUR_S // 2)
        is_reset = is_at(times[falls], reset_s) & (off_s <= max(step_s, 600) / 2)
        # It comes once a day, so a fall just before it is the end of a glitch.
        is_reset[:-1] &= ~is_reset[1:] | (np.diff(times[falls]) > 2 * _SUMMER_TIME_S)
        before = levels[np.maximum([falls - 2, falls - 3], 0)]
        returns = (levels[falls] >= 1) & (before == levels[falls]).all(axis=0)
        falls = falls[~is_reset | returns]
    for fall, first in zip(falls, np.searchsorted(times, times[falls] - brief_s), strict=True):
        strays[fall - _peak_length(levels[first:fall], levels[fall], noise[fall]) : fall] = True
    for fall in falls:
        week = np.searchsorted(times, times[fall] + np.array([-1, 1]) * LONGEST_OUTAGE_S)
        earlier = levels[max(week[0] - 1, 0) : fall][~strays[max(week[0] - 1, 0) : fall]]
        later = fall + np.flatnonzero(~strays[fall : week[1]])
        if strays[fall] or not len(earlier) or levels[fall] >= earlier[-1] - noise[fall]:
            continue
        back = later[_dip_length(earlier[-1], levels[later], noise[fall])]
        # A counter that was reset leaps back too, if the next shower begins heavily enough.
        depth, gain = earlier[-1] - levels[fall], levels[back] - earlier[-1]
        is_exact, is_likely = abs(gain) <= noise[fall], earlier.all() or gain <= depth / 4
        if times[back] - times[fall] <= brief_s:
            # A storm's total is not reset while the storm lasts, nor a day's before it ends.
            is_untimely = reset_s is not None or np.ptp(earlier[-round(2 * brief_s / step_s) :]) > 0
            # Nor does a reset leave most of the total, or need a cloudburst where a dip does not.
            is_no_reset = depth < levels[fall] or gain < cloudburst <= depth + gain
            is_dip = is_exact or is_likely or is_no_reset or (is_untimely and levels[fall] == 0)
        else:
            is_deep = depth >= cloudburst and levels[fall] == 0
            is_dip = (is_exact and depth >= 1) or (is_deep and is_likely)
        # A month's total is due to start again, and a shower may soon take it past the old one.
        is_due = _starts_month(times[fall]) and times[fall] % DAY_S <= step_s
        strays[fall:back] |= is_dip and (is_exact or not is_due or levels[back] >= cloudburst)
    # A record may begin while the sensor is down.
    first = int(np.argmax(levels != 0))
    is_sudden = levels[first] >= 2 * cloudburst and np.ptp(levels[first:][:2]) <= _SLIP
    if is_sudden and levels[first:][~strays[first:]].all():
        strays[:first] = True
    return strays


def _peak_length(earlier: Floats, level: float, slack: float) -> int:
    """How many of the `earlier` readings leapt up, before the counter came down to `level`."""
    length = int(np.argmax(earlier[::-1] <= level + slack)) if len(earlier) else 0
    if not length:
        return 0
    base, height = earlier[-length - 1], earlier[-1] - level
    leapt = earlier[-length] - base >= 0.7 * height and level - base < max(height, 10 * _SLIP)
    # A shower that is reset after some hours also leaps from zero, and comes back to it.
    return length if leapt and (base > 0 or (length == 1 and level < height / 10)) else 0


def _dip_length(level: float, later: Floats, slack: float) -> int:
    """How many readings lie low before one leaps back to the counter's `level`; 0 if none does."""
    depth = level - later[0]
    # Evaporation may have lowered the level meanwhile. A counter that climbs back was reset.
    back = int(np.argmax(later >= level - min(10 * slack, depth / 4)))
    return back if back and np.ptp(later[:back]) <= max(2 * slack, depth / 20) else 0


def _rises(
    levels: Floats, times: Ints, noise: Floats, reset_s: int | None, step_s: float
) -> Floats:
    rises, spacing = np.diff(levels, prepend=np.nan), np.diff(times, prepend=times[0])
    falls, noisy = rises < -noise, noise > 0
    amounts = rises.clip(0)
    rows = np.flatnonzero(falls & ~noisy)
    amounts[rows] = _across_falls(levels, times, rows, reset_s, step_s)
    if noisy.any():
        serviced = falls | _refills(rises, times, falls) | (spacing > LONGEST_OUTAGE_S)
        serviced[0] = True
        weighed = _weighed(np.where(serviced, 0, rises), times, step_s)
        amounts = np.where(noisy, np.where(serviced, np.nan, weighed), amounts)
    elif reset_s is not None:
        hidden = _hidden_resets(levels, times, falls, reset_s)
        amounts[hidden] = levels[hidden]
    late = spacing > timing.LATE * timing.logging_intervals(times)
    lost = falls | (spacing > LONGEST_OUTAGE_S) | _passes_reset(times, falls, reset_s)
    # From 0 to 0, a storm may have come and been reset unseen.
    amounts[late & (lost | (levels == 0))] = np.nan
    return amounts


def _across_falls(
    levels: Floats, times: Ints, rows: Ints, reset_s: int | None, step_s: float
) -> Floats:
    """The rain of the steps in which a clean counter fell. Unknown if it was set to some level."""
    old, new = levels[rows - 1], levels[rows]
    rises = np.diff(levels, prepend=levels[0]).clip(0)
    heaviest = rises[(rows[:, None] + np.arange(-3, 4)).clip(0, len(rises) - 1)].max(axis=1)
    at_midnight = (times[rows] // DAY_S > (times[rows - 1] - 1) // DAY_S) & (step_s < DAY_S)
    scheduled = is_at(times[rows], reset_s)
    likely = np.maximum(4 * heaviest, _cloudburst(step_s) / 2)
    # Only rain can take a counter over its full scale, and a round one is likelier than the next.
    to_full = _FULL_SCALES[np.searchsorted(_FULL_SCALES[:-1], old, side="right")] - old
    wraps = (to_full > 0) & (old > 20) & (new > 0) & (new <= likely + _cloudburst(step_s))
    wraps &= to_full <= np.maximum(likely, 1.5 * _cloudburst(step_s)).clip(max=old / 2)
    wraps &= ~scheduled & ~(at_midnight & _starts_month(times[rows]) & (to_full > old / 100))
    is_reset = scheduled | ((new < old / 2) & (at_midnight | (new <= likely) | wraps))
    amounts = np.where(is_reset, np.maximum(new, 0) + to_full * wraps, np.nan)
    return np.where(~is_reset & (old - new <= _SLIP), 0.0, amounts)


def _starts_month(times: Ints) -> Bools:
    days = times.astype("datetime64[s]").astype("datetime64[D]")
    return days == days.astype("datetime64[M]")


def _hidden_resets(levels: Floats, times: Ints, falls: Bools, reset_s: int) -> Ints:
    """The rows at which a day's first step had as much rain as the whole day before."""
    resets = times[falls & is_at(times, reset_s)]
    rows = np.flatnonzero((levels[:-1] > 0) & is_at(times[1:], reset_s)) + 1
    if len(resets) < 2:  # One may be a storm's, which comes a whole day after its last rain.
        return rows[:0]
    following = np.searchsorted(resets, times[rows])
    nearest = resets[np.clip([following - 1, following], 0, len(resets) - 1)]
    apart_s = np.abs(nearest - times[rows])
    is_due = (apart_s % DAY_S == 0).all(axis=0) & (apart_s > 0).all(axis=0)
    return rows[is_due & ((levels[rows] > levels[rows - 1]) | (levels[rows] <= _SLIP))]


def _passes_reset(times: Ints, falls: Bools, reset_s: int | None) -> Bools:
    """The readings since whose predecessor the counter was due to start again."""
    if reset_s is not None:
        periods = (times - reset_s) // DAY_S
    elif _starts_month(times[falls]).any():
        periods = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    else:
        periods = np.zeros_like(times)
    return np.diff(periods, prepend=periods[0]) > 0


def _refills(rises: Floats, times: Ints, falls: Bools) -> Bools:
    """Whoever empties a weighing gauge pours antifreeze into it soon after."""
    emptied = falls & (rises < -10 * _SLIP)
    since_s = times - times[timing.latest(emptied)]
    return emptied.any() & (since_s > 0) & (since_s <= HOUR_S) & (rises > 3 * _SLIP)


def _weighed(changes: Floats, times: Ints, step_s: float) -> Floats:
    """The rain in the changes of a noisy level.

    Adding up every rise would count the noise, and taking the last level less the first would lose
    what has evaporated. So the wet spells are found first, and each gets the difference between
    the mean levels of the dry hours after it and before it.
    """
    wet = np.zeros(len(changes), dtype=bool)
    width = 1
    while width == 1 or width * step_s <= DAY_S / 2:
        gains = changes - _evaporation(changes, wet, times, step_s)
        wet |= _rising(np.where(wet, 0, gains), width, times, step_s)
        width *= 2
    level = np.cumsum(changes - _evaporation(changes, wet, times, step_s))
    wet[0] = False
    edges = np.flatnonzero(np.diff(wet, append=False)) + 1
    firsts, stops = edges[::2], edges[1::2]
    flank = max(2, round(3 * HOUR_S / step_s))
    before = _means(level, np.maximum(firsts - flank, np.r_[0, stops[:-1] - 1]), firsts)
    after = _means(level, stops - 1, np.minimum(stops + flank, np.r_[firsts[1:], len(level)]))
    depths = (after - before).clip(0)

    # Within a spell, the level is made to rise steadily from the one mean to the other.
    lengths = stops - firsts
    earlier = np.repeat(depths.cumsum() - depths, lengths)
    caught = earlier + (level[wet] - np.repeat(before, lengths)).clip(0, np.repeat(depths, lengths))
    caught[lengths.cumsum() - 1] = depths.cumsum()
    caught = (np.maximum.accumulate(caught) + np.minimum.accumulate(caught[::-1])[::-1]) / 2
    # No gauge resolves less than a tenth of a millimetre, and less would make dry steps wet.
    digits = 1 if np.abs(changes).mean() > 0.005 else 3
    caught = (caught - earlier).round(digits)
    amounts = np.zeros(len(changes))
    amounts[wet] = np.where(timing.ranks(lengths) > 0, np.diff(caught, prepend=0), caught)
    return amounts


def _evaporation(changes: Floats, wet: Bools, times: Ints, step_s: float) -> Floats:
    """The change of each step that the dry steps around it lead one to expect: 0 or less."""
    spacing = np.diff(times, prepend=times[0])
    dry_s = _sums_around(spacing * ~wet * 1.0, times, step_s)
    return spacing * (_sums_around(changes * ~wet, times, step_s) / dry_s.clip(1)).clip(max=0)


def _rising(gains: Floats, width: int, times: Ints, step_s: float) -> Bools:
    """The steps across which the level, averaged over `width` readings, rises beyond its noise.

    Noise, and the swing of a gauge with the day's warmth, go down as far as they go up. Rain only
    goes up. So the falls give the size of the noise, whatever its kind.
    """
    level, rows = np.cumsum(gains), np.arange(1, len(gains))
    rise = _means(level, rows, (rows + width).clip(max=len(level)))
    rise = np.r_[0, rise - _means(level, (rows - width).clip(0), rows)]
    number = _sums_around(np.ones(len(rise)), times, step_s)
    noise = np.sqrt(2 * _sums_around(rise.clip(max=0) ** 2, times, step_s) / number)
    # The drizzle with which rain begins and ends need not stand out as far.
    slight = rise > noise + 1e-9
    spells = np.cumsum(~slight)
    return slight & (np.bincount(spells, rise > _BEYOND_NOISE * noise + 1e-9) > 0)[spells]


def _means(values: Floats, firsts: Ints, stops: Ints) -> Floats:
    sums = np.r_[0, values.cumsum()]
    return (sums[stops] - sums[firsts]) / (stops - firsts)
