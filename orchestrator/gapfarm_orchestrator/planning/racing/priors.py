"""What a race expects of each built-in model before it has run.

`priors.csv` sums up a full grid of the catalogue on public stations, and
`python -m benchmarks.priors` writes it. Its figures are logarithms of errors, so that a difference
of 0.1 is one of about 10%.

| Column | Is |
|---|---|
| `long_gaps`, `short_gaps` | The error in gaps of days and in single cells, against the mean's |
| `spread` | How far the model strays from that, from one station to the next |
| `flexible` | Whether it learns relations that are not straight lines, as a network does |
| `after_1`, `after_3`, `after_10` | How much more error it has after so many epochs than after 50 |
"""

import csv
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gapfarm.models.entry import Entry
from gapfarm.sweep_spec import SweepSpec

TABLE = Path(__file__).with_suffix(".csv")
SHORT_FITS, FULL_FIT = (1, 3, 10), 50
"""The epochs at which the table's models were scored."""
WINDOWS = 81
"""How many each of those epochs trained on: three weeks, with a window every six hours."""

_SKILL_DOUBT = 0.35
"""How much the share of a model's skill in each kind of gap that shows at a station varies."""
_FLEXIBLE_DOUBT = 0.1
"""How much better or worse all flexible models may do together, where the weather suits them."""
_LATER_SHARE, _MOST_LATER_GAIN = 0.5, 0.2
"""With more training than the table's, a network goes on gaining at this share of its last rate,
and by at most this much for each tenfold. Fits on half a year gained up to 0.28."""
_AMPLE_TRAINING = 40
"""In the table's epochs: what it takes to show what a station has to teach. In replays, races that
judged networks on less lost a winning network more often, and saved no time."""
_UNLIKE_THE_TABLE = 2.0
"""What the doubts are multiplied by for a model that is set up otherwise than it was there."""
_ONLY_COSTS = ("epochs", "batch_loader")
"""The parameters that leave a model the same: the table covers one, and the other is for speed."""


@dataclass(frozen=True)
class Prior:
    """What is expected of one model in one sweep. All are logarithms of its error."""

    error: float
    """Once it is fully trained. Only its difference from other models' means anything."""
    spread: float
    """The standard deviation of what sets it apart from all others."""
    shared: tuple[float, ...]
    """How far it moves with each of the things that move several models at once."""
    gains: dict[int, float]
    """By the epochs of each short fit that is ample: how much lower a full fit's error will be."""
    flexible: bool = False
    in_short_gaps: float = 0.0
    """How much lower its error is in single cells than in gaps of days. The mean's is no lower."""


@cache
def table() -> dict[str, dict[str, float]]:
    """By model, and then by column."""
    with TABLE.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {row.pop("model"): {k: float(cell) for k, cell in row.items() if cell} for row in rows}


def prior_of(entry: Entry, spec: SweepSpec, duration_s: float) -> Prior | None:
    """For a sweep that trains on records this long. None if the table does not know the model."""
    row = table().get(entry.name)
    if row is None or row["revision"] != entry.full_revision:
        return None
    params = spec.compact_params(entry)
    own = [key for key in params.keys() - _ONLY_COSTS if params[key] != entry.params.get(key)]
    sees_more = spec.neighbours or spec.has_reference or spec.fit
    if (own or sees_more) and not row["flexible"]:
        return None  # It may be quite another model then, and a full trial costs little.
    windows_differ = row["flexible"] and spec.window != SweepSpec.model_fields["window"].default
    doubt = _UNLIKE_THE_TABLE if own or sees_more or windows_differ else 1.0
    windows = max((duration_s - spec.window) / spec.stride, 0) + 1
    return from_row(row, params.get("epochs", 1), entry.params.get("epochs", 1), windows, doubt)


def from_row(
    row: dict[str, float], epochs: int, usual_epochs: int, windows: float, doubt: float = 1.0
) -> Prior:
    """For a full fit of `epochs` on so many windows, where the table's had `usual_epochs`."""

    def training(count: int) -> float:
        return count * FULL_FIT / usual_epochs * windows / WINDOWS

    def excess(count: int) -> float:
        return _excess(row, training(count))

    long_gaps, short_gaps = row["long_gaps"], row["short_gaps"]
    shorter = sorted({round(epochs * count / FULL_FIT) for count in SHORT_FITS} - {0, epochs})
    shorter = [
        count for count in shorter if training(count) >= _AMPLE_TRAINING and "after_1" in row
    ]
    shared = (long_gaps * _SKILL_DOUBT, short_gaps * _SKILL_DOUBT)
    return Prior(
        error=(long_gaps + short_gaps) / 2 + excess(epochs),
        spread=doubt * math.hypot(row["spread"], excess(epochs) / 3),
        shared=(*shared, doubt * row["flexible"] * _FLEXIBLE_DOUBT),
        gains={count: excess(count) - excess(epochs) for count in shorter},
        flexible=bool(row["flexible"]),
        in_short_gaps=long_gaps - short_gaps,
    )


def _excess(row: dict[str, float], epochs: float) -> float:
    """The error above the table's, after as much training as so many of the table's epochs."""
    if "after_1" not in row:
        return 0.0
    curve = [*(row[f"after_{count}"] for count in SHORT_FITS), 0.0]
    decades = np.log10([*SHORT_FITS, FULL_FIT])
    last_rate = curve[-2] / (decades[-1] - decades[-2])
    beyond = max(math.log10(epochs) - decades[-1], 0)
    later = min(_LATER_SHARE * last_rate, _MOST_LATER_GAIN) * beyond
    return float(np.interp(math.log10(epochs), decades, curve) - later)
