import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.models.pypots import windows

sizes = st.integers(1, 40)


def numbered(n_rows):
    return np.arange(2.0 * n_rows).reshape(n_rows, 2)


@given(sizes, sizes, st.integers(0, 9))
def test_joining_undoes_tiling_and_padding(n_rows, steps, extra):
    rows = numbered(n_rows)
    fed = windows.lengthened(windows.tiled(rows, steps), steps + extra)
    assert np.isfinite(fed).sum() == rows.size
    np.testing.assert_array_equal(windows.joined(fed, steps, n_rows), rows)


@given(sizes, sizes, sizes)
def test_sliding_windows_start_at_each_stride(spare, steps, stride):
    rows = numbered(steps + spare)
    expected = [rows[start : start + steps] for start in range(0, spare + 1, stride)]
    np.testing.assert_array_equal(windows.sliding(rows, steps, stride), expected)


def test_too_few_rows_make_one_padded_window():
    np.testing.assert_array_equal(windows.sliding(numbered(1), 2, 1), [[[0, 1], [np.nan] * 2]])
