"""A record gives the same numbers in several threads as in one."""

import os
import threading

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm import cores
from gapfarm.models.stationfill import process
from tests.commands import weather


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1, 2}, raising=False)


def test_threads_change_no_number(three_cores, monkeypatch):
    station = weather(6).assign(rain=np.random.default_rng(0).exponential(1, 144).round(1))
    station.iloc[50:80] = station.iloc[[9, 20, 100]] = np.nan
    alone = gapfarm.summarise(station)
    monkeypatch.setattr(cores, "LONG_ROWS", 100)
    pd.testing.assert_frame_equal(gapfarm.summarise(station), alone, check_exact=True)


def test_only_a_long_record_gets_threads_and_no_more_than_its_process_may_use(
    three_cores, monkeypatch
):
    def threads(rows):
        with cores.for_record(rows):
            return set(cores.side_by_side(lambda _: threading.current_thread(), range(6)))

    assert threading.current_thread() not in threads(cores.LONG_ROWS)
    assert threads(cores.LONG_ROWS - 1) == {threading.current_thread()}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads(cores.LONG_ROWS) == {threading.current_thread()}


def test_the_direct_calls_of_lapack_agree_with_numpy():
    columns = np.asfortranarray(np.random.default_rng(0).normal(size=(7, 3)), np.float32)
    matrix = columns @ columns.T + np.eye(7, dtype=np.float32)
    factor, root = process.cholesky(np.tril(matrix).copy("F")), np.linalg.cholesky(matrix)
    for found, wanted in [
        (factor, root),
        (
            process.solve_from_cholesky(factor, columns[:, 0]),
            np.linalg.solve(matrix, columns[:, 0]),
        ),
        (process.solve_triangular(factor, columns.copy("F")), np.linalg.solve(root, columns)),
        (process.triangular_inverse(factor.copy("F")), np.linalg.inv(root)),
        (process.inverse_from_cholesky(factor.copy("F")), np.tril(np.linalg.inv(matrix))),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    with pytest.raises(np.linalg.LinAlgError):
        process.cholesky((-matrix).copy("F"))
