import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from gapfarm.models import catalogue, saving
from gapfarm.models.cross_station import emb, missforest
from gapfarm.models.cross_station.missforest import Forest
from gapfarm.models.interface import Encoder
from tests.core.models.records import SETUP, record, small
from tests.series import series_of
from tests.servers import require

NAMES = ["EMB", "MissForest", "LSTM", "TimeOfDayMean", "NeighbourRegression", "StationFill"]

AMELIA = """
suppressMessages(library(Amelia)); set.seed(1)
x <- read.csv("masked.csv", header = FALSE)
once <- amelia(x, m = 1, p2s = 0, boot.type = "none", tolerance = 1e-7)
write(c(once$mu, once$covMatrices), "theta.txt", ncolumns = 1)
many <- lapply(amelia(x, m = 100, p2s = 0)$imputations, as.matrix)
write(t(Reduce("+", many) / 100), "mean.txt", ncolumns = 1)
write(t(many[[1]]), "draw.txt", ncolumns = 1)
"""


def correlated(rows=600, missing=0.15, seed=0):
    generator = np.random.default_rng(seed)
    truth = generator.normal(size=(rows, 2)) @ [[1, 0.8, -0.5, 0.2], [0, 0.5, 0.7, 1]]
    truth += 0.3 * generator.normal(size=truth.shape)
    hidden = generator.random(truth.shape) < missing
    return truth, np.where(hidden & ~hidden.all(axis=1, keepdims=True), np.nan, truth)


def encoded(values, neighbours=None):
    series = series_of(values)
    around = None if neighbours is None else series_of(neighbours)
    encoder = Encoder.of(series, around)
    return encoder.inputs(series, around), encoder.values


def fitted(name, inputs, **params):
    model = catalogue.entry(name).build(params, SETUP)
    model.fit(inputs)
    return model


def test_emb_agrees_with_amelia_on_the_same_masked_data(tmp_path):
    inputs, _ = encoded(correlated()[1])
    z, hidden = inputs.values, np.isnan(inputs.values)
    np.savetxt(tmp_path / "masked.csv", z, delimiter=",")
    subprocess.run([require("Rscript"), "-e", AMELIA], cwd=tmp_path, check=True)
    theta, mean, draw = (np.loadtxt(tmp_path / f"{n}.txt") for n in ("theta", "mean", "draw"))

    # Amelia keeps its columns in the order of their missing counts.
    order = np.argsort(hidden.sum(axis=0), kind="stable")
    ours = emb.fit_normal(z[:, order], np.ones(len(z)), ridge=0)
    np.testing.assert_allclose([*ours.mean, *ours.covariance.ravel()], theta, atol=1e-3)

    def imputed(count):
        return (
            fitted("EMB", inputs, imputations=count, calendar=False).impute(inputs).values[hidden]
        )

    mean, draw = mean.reshape(z.shape)[hidden], draw.reshape(z.shape)[hidden]
    spread = np.std(draw - mean)
    assert np.std(imputed(1) - mean) == pytest.approx(spread, rel=0.15)
    assert np.std(imputed(100) - mean) < 1.2 * spread * np.sqrt(2 / 100)  # two means of 100 draws


def test_emb_copes_with_collinear_columns_and_empty_rows_and_notes_rain():
    truth, values = correlated()
    values[:, 1] = np.where(np.isnan(values[:, 1]), np.nan, 2 * truth[:, 0])
    values[:, 3] = np.maximum(values[:, 3] - 2, 0)
    values[50:90] = np.nan
    inputs, scaling = encoded(values)
    answer = fitted("EMB", inputs).impute(inputs)
    known = np.isnan(values[:, 0]) & np.isfinite(values[:, 1])
    np.testing.assert_allclose(
        scaling.to_units(answer.values)[known, 0], truth[known, 0], atol=0.01
    )
    assert np.isfinite(answer.values).all()
    assert [note.split()[0] for note in answer.notes] == ["wind_cos"]


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 5))
def test_a_forest_as_arrays_predicts_as_scikit_learn_does(seed, leaf):
    generator = np.random.default_rng(seed)
    features, new = generator.normal(size=(2, 80, 3)).round(1)
    forest = RandomForestRegressor(4, min_samples_leaf=leaf, random_state=0).fit(
        features, features[:, 0] ** 2
    )
    np.testing.assert_allclose(Forest.of(forest).predict(new), forest.predict(new))


def test_missforest_returns_the_round_before_the_first_that_changes_more():
    answers = iter([4.0, 5.0, 5.1, 9.0, 9.0])

    class Scripted:
        def predict(self, features):
            return np.array([next(answers)])

    completed, _ = missforest.iterate(np.array([[np.nan, 1.0], [1, 1]]), lambda *_: Scripted(), 10)
    assert completed[0, 0] == 5.1 and next(answers) == 9


def test_missforest_fills_another_station_from_what_it_learnt_on_a_complete_one():
    model = fitted("MissForest", encoded(correlated(missing=0)[1])[0], trees=20, calendar=False)
    truth, values = correlated(rows=200, seed=1)
    inputs, scaling = encoded(values)
    error = np.abs(model.impute(inputs).values - scaling.to_z(truth))[np.isnan(values)]
    assert error.mean() < 0.45  # the mean would give 0.8


def test_the_lstm_has_the_papers_layers_and_search_space():
    model = fitted("LSTM", record(n_variables=5), epochs=1, calendar=False)

    def lstm(inputs, units):
        return 4 * units * (inputs + units + 2)

    assert model.n_parameters == lstm(5, 64) + 2 * lstm(64, 32) + lstm(64, 64) + 65 * 5
    assert catalogue.entry("LSTM").search_space_size == 4 * 2 * 5 * 5 * 4


@pytest.mark.parametrize("merge_mode", ["sum", "mul", "concat", "ave"])
def test_the_lstm_feeds_on_its_own_output_and_never_looks_ahead(merge_mode):
    inputs = record(rows=120)
    inputs.values[60:70] = np.nan
    model = fitted("LSTM", inputs, epochs=1, timesteps=5, merge_mode=merge_mode)
    whole = model.impute(inputs).values
    given_values = inputs.values.copy()
    given_values[:65], given_values[70:] = whole[:65], 0
    np.testing.assert_allclose(
        model.impute(replace(inputs, values=given_values)).values[:70], whole[:70], atol=1e-5
    )


@pytest.mark.parametrize(("output", "floored"), [("relu", True), ("linear", False)])
def test_a_relu_output_puts_a_floor_under_the_fills_at_the_training_minimum(output, floored):
    inputs = record()
    model = fitted("LSTM", inputs, epochs=1, output=output)
    model._network.dense.bias.data -= 2
    lowest = model.impute(inputs).values.min(axis=0)
    assert np.allclose(lowest, np.nanmin(inputs.values, axis=0)) == floored


def test_regression_uses_whichever_neighbours_are_there_and_else_the_hour():
    around = np.random.default_rng(0).normal(size=(240, 2))
    own = 3 + around @ [[2.0], [-1]]
    truth, own[:3] = own.copy(), np.nan
    around[1, 1] = around[2] = np.nan
    inputs, scaling = encoded(own, around)
    inputs = replace(inputs, neighbour_variables=("air_temp", "air_temp"))
    filled = scaling.to_units(
        fitted("NeighbourRegression", inputs, ridge=0.0).impute(inputs).values
    )
    slope, intercept = np.polyfit(around[3:, 0], own[3:, 0], 1)
    expected = [truth[0, 0], intercept + slope * around[1, 0], own[26::24].mean()]
    np.testing.assert_allclose(filled[:3, 0], expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_variables", [1, 3])
def test_each_keeps_observed_cells_repeats_itself_and_reloads(name, n_variables):
    def with_a_neighbour(inputs):
        other = record(rows=120, n_variables=n_variables, seed=9)
        inputs.values[40:70] = np.nan
        return replace(inputs, neighbours=other.values, neighbour_variables=other.variables)

    entry = catalogue.entry(name)
    inputs, new = (with_a_neighbour(record(120, n_variables=n_variables, seed=s)) for s in (0, 1))
    model, twin = (fitted(name, inputs, **small(entry)) for _ in range(2))
    if saved := saving.to_bytes(twin):
        twin = entry.build(small(entry), SETUP)
        saving.restore(twin, saved)
    assert bool(saved) == entry.transfers
    for each in (inputs, new):
        filled, observed = model.impute(each).values, np.isfinite(each.values)
        assert np.isfinite(filled).all() and (filled[observed] == each.values[observed]).all()
        np.testing.assert_array_equal(twin.impute(each).values, filled)
