"""Laws 4 and 6 on the night when clocks go back, for every outage that begins or ends in it.

Local stamps alone do not tell the two passes of that hour apart. The rows beside them do.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import gapfarm

ZONE = "America/New_York"
CHANGE = pd.Timestamp("2023-11-05 06:00Z")
HOUR = pd.Timedelta("1h")


def night(step):
    """Rain that differs in every row, so that one which is misplaced or doubled shows."""
    times = pd.date_range(CHANGE - 24 * HOUR, CHANGE + 12 * HOUR, freq=step).tz_convert(ZONE)
    amounts = np.random.default_rng(0).permutation(len(times)) / 100
    return pd.Series(amounts, times.as_unit("s"), name="rain")


def outages(truth):
    """All but those of just an hour, after which the stamps go on as if nothing were missing."""
    near = truth.index[abs(truth.index - CHANGE) <= 2 * HOUR]
    return [
        (truth.index >= start) & (truth.index < end)
        for start, end in combinations(near, 2)
        if end - start != HOUR
    ]


def write(path, *parts):
    rows = pd.concat(parts).tz_localize(None).rename("Rain (mm)")
    rows.to_csv(path, index_label="time")
    return path


def readings(path):
    return gapfarm.read(path, time_zone=ZONE).rain.dropna().to_dict()


@pytest.mark.parametrize("step", ["20min", "30min", "1h"])
def test_rows_keep_their_instants_beside_an_outage_and_when_its_rows_come_late(tmp_path, step):
    truth, log = night(step), tmp_path / "ridge.csv"
    for out in outages(truth):
        assert readings(write(log, truth[~out])) == truth[~out].to_dict()
        assert readings(write(log, truth[~out][::-1])) == truth[~out].to_dict()
        assert readings(write(log, truth[~out], truth[out])) == truth.to_dict()


def test_a_step_of_hours_may_meet_the_second_pass_alone(tmp_path):
    truth = night("3h")
    assert readings(write(tmp_path / "ridge.csv", truth)) == truth.to_dict()


@pytest.mark.parametrize("step", ["30min", "1h"])
def test_they_do_so_too_when_append_runs_after_each_line(tmp_path, step):
    truth, log = night(step), tmp_path / "ridge.csv"
    for number, out in enumerate(outages(truth)):
        output, sent = tmp_path / f"{number}.csv", truth[~out]
        so_far = [sent[:time] for time in sent.index if abs(time - CHANGE) <= HOUR]
        for parts in (*zip(so_far), [sent], [sent, truth[out]]):
            gapfarm.fill(write(log, *parts), "Lerp", output=output, append=True, time_zone=ZONE)
        assert readings(output) == truth.to_dict()
