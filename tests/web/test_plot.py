"""The lines of the Fill screen's plot, on generated records of any length."""

import re

import numpy as np
import pytest

from gapfarm_orchestrator.web.plot import _line, _scale, _view


@pytest.mark.parametrize("rows", [30, 999, 5000, 200_000])
def test_a_line_is_short_keeps_its_peaks_and_crosses_no_gap(rows):
    x, y = np.linspace(0, 1000, rows), np.random.default_rng(rows).uniform(20, 80, rows)
    y[rows // 7], y[rows // 5] = 0, 100
    y[(x > 400) & (x < 600)] = np.nan
    before, after = (
        np.array(re.findall(r"([\d.]+) ([\d.]+)", run), float) for run in _line(x, y).split("M")[1:]
    )
    assert len(before) + len(after) <= 2002
    assert (before[:, 1].min(), before[:, 1].max()) == (0, 100)
    assert before[:, 0].max() <= 400 and after[:, 0].min() >= 599


@pytest.mark.parametrize("value", [0.0, 100.0, -3.25])
def test_a_level_line_is_labelled_with_its_own_value_and_no_other(value):
    low, high, ticks = _scale(np.full(5, value))
    assert low < value < high
    assert ticks == [value]


def test_whatever_is_asked_for_the_view_lies_within_the_record():
    for start, end in np.random.default_rng(0).integers(-500, 1500, (300, 2)).tolist():
        first, last = _view(0, 1000, start, end, least_s=80)
        assert 0 <= first <= last - 80 <= 920
        if 0 <= start <= end - 80 <= 920:
            assert (first, last) == (start, end)
