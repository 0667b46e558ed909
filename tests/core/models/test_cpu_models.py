"""The naive four and TRMF."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gapfarm.models import catalogue
from gapfarm.models.pypots.library import on_cpu, seeded
from tests.core.models.records import SETUP, record

NAN = np.nan


def fill(name, inputs, setup=SETUP, **params):
    model = catalogue.entry(name).build(params, setup)
    model.fit(inputs)
    return model.impute(inputs).values


def holding(values):
    values = np.array(values, dtype=float).reshape(len(values), -1)
    return replace(record(rows=len(values), n_variables=values.shape[1]), values=values)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Mean", [4, 1, 4, 2, 9, 4]),
        ("Median", [2, 1, 2, 2, 9, 2]),
        ("Lerp", [1, 1, 1.5, 2, 9, 9]),
        ("LOCF", [1, 1, 1, 2, 9, 9]),
    ],
)
def test_naive_fills(name, expected):
    assert fill(name, holding([NAN, 1, NAN, 2, 9, NAN]))[:, 0].tolist() == expected


def test_lerp_and_locf_bridge_a_gap_of_several_windows():
    inputs = holding([1, *[NAN] * 99, 101])
    np.testing.assert_allclose(fill("Lerp", inputs)[:, 0], np.arange(1, 102))
    assert fill("LOCF", inputs)[:-1].tolist() == [[1]] * 100


@pytest.mark.parametrize("name", ["Mean", "Median", "Lerp", "LOCF"])
def test_a_column_without_values_gets_the_fitted_mean(name):
    assert fill(name, holding([[NAN, 1], [NAN, 2]])).tolist() == [[0, 1], [0, 2]]


@pytest.mark.parametrize("name", ["Mean", "Median", "Lerp", "LOCF", "TRMF"])
def test_they_never_ask_for_cuda(name, monkeypatch):
    asked = []
    for function in ("is_available", "device_count"):
        monkeypatch.setattr(torch.cuda, function, lambda: asked.append(True))
    fill(name, record(), replace(SETUP, device="cuda"))
    assert not asked
    assert not catalogue.entry(name).uses_gpu


def test_trmf_equals_pypots_on_tiled_windows_without_further_training():
    inputs = record(rows=72)
    params = {**catalogue.entry("TRMF").params, "max_iter": 50}
    imputer = on_cpu("TRMF", lags=[1, 2, 24], **params)
    samples = {"X": inputs.features.reshape(3, 24, -1)}
    with seeded(SETUP.seed):
        imputer.fit(samples)
    imputer.model.backbone.max_iter = 0
    expected = imputer.impute(samples).reshape(72, -1)[:, :2]
    np.testing.assert_allclose(fill("TRMF", inputs, **params), expected, atol=1e-6)


def test_trmf_does_not_diverge_on_a_year_of_quarter_hours():
    filled = fill("TRMF", record(rows=35_040, step_s=900, n_variables=4), max_iter=40)
    assert np.abs(filled).max() < 10
