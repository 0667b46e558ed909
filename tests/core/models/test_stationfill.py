from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from gapfarm.data.demo import station_files
from gapfarm.data.grid import to_series
from gapfarm.data.reading import read_record
from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.scenario import Outages
from gapfarm.models import catalogue
from gapfarm.models.interface import Encoder
from gapfarm.models.numerics import Warp
from gapfarm.models.stationfill import long, process
from gapfarm.models.stretches import interpolate
from gapfarm.scoring.scores import score
from tests.core.models.records import SETUP
from tests.series import FOUR, series_of


@pytest.fixture(scope="module")
def airports():
    return [to_series(read_record([path]), 3600).select(FOUR) for path in station_files()]


def errors(truth, hidden, name="StationFill", neighbours=None):
    visible = replace(truth, values=np.where(hidden, np.nan, truth.values))
    encoder = Encoder.of(visible, neighbours)
    inputs, model = encoder.inputs(visible, neighbours), catalogue.entry(name).build({}, SETUP)
    model.fit(inputs)
    return score(truth, model.impute(inputs), hidden & np.isfinite(truth.values), encoder.values)[0]


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_on_scattered_gaps_it_beats_a_straight_line_and_its_intervals_hold(airports, share):
    truth = airports[1]
    hidden = np.random.default_rng(0).random(truth.values.shape) < share
    visible = np.where(hidden, np.nan, truth.values)
    line = np.column_stack([interpolate(column) for column in visible.T])
    line_mae = np.nanmean((np.abs(line - truth.values) / np.nanstd(visible, axis=0))[hidden])
    found = errors(truth, hidden)
    assert found.mae < line_mae and 0.85 < found.coverage < 0.95


def test_with_every_variable_missing_it_leans_on_a_neighbour(airports):
    hidden = draw_mask(Outages(rate=0.15), airports[0], 0).scored
    alone, helped = (errors(airports[0], hidden, neighbours=n) for n in (None, airports[2]))
    assert helped.mae < alone.mae / 2


def with_extremes(hours=2400):
    """A temperature whose maximum and minimum in each hour give it away."""
    generator = np.random.default_rng(0)
    weather = lfilter([1], [1, -0.95], generator.normal(size=hours))
    apart = 0.5 + 0.05 * generator.normal(size=(hours, 2))
    columns = [weather, weather + apart[:, 0], weather - apart[:, 1]]
    return np.column_stack(columns), ["air_temp", "air_temp_max", "air_temp_min"]


@pytest.mark.parametrize(("step_s", "length"), [(3600, 4), (900, 20)], ids=["short", "long"])
def test_intervals_hold_both_where_one_sensor_is_lost_and_where_the_row_is(step_s, length):
    truth = series_of(*with_extremes(), step_s=step_s)
    turn = np.arange(len(truth)) // length % 8
    row, sensor = (
        (turn == 2)[:, None] & [True, True, True],
        (turn == 6)[:, None] & [True, False, False],
    )
    visible = replace(truth, values=np.where(row | sensor, np.nan, truth.values))
    encoder, model = Encoder.of(visible), catalogue.entry("StationFill").build({}, SETUP)
    model.fit(encoder.inputs(visible))
    answer = model.impute(encoder.inputs(visible))
    lost, helped = (score(truth, answer, cells, encoder.values)[0] for cells in (row, sensor))
    assert 0.84 < lost.coverage < 0.96 and 0.84 < helped.coverage < 0.97
    assert helped.mae < lost.mae / 5


def test_with_neighbours_a_gap_of_hours_is_filled_better_than_one_of_days(airports):
    truth, _, neighbour = airports
    rows = np.arange(len(truth))[:, None] + np.zeros(4, dtype=int)
    short, long = rows % 60 < 6, rows % 600 < 96
    alone = errors(truth, short).mae
    assert errors(truth, short, neighbours=neighbour).mae < min(
        0.9 * alone, errors(truth, long, neighbours=neighbour).mae
    )


def test_cells_in_short_gaps_are_filled_no_worse_than_the_same_cells_in_outages():
    """The station follows a curve of its neighbours' weather, which no straight line has."""
    rng, hours = np.random.default_rng(0), np.arange(60 * 24)
    weather = lfilter([0.6], [1, -0.8], rng.normal(size=len(hours)))
    truth = series_of((np.abs(weather) + 0.1 * rng.normal(size=len(hours)))[:, None])
    others = series_of(weather[:, None] + 0.1 * rng.normal(size=(len(hours), 4)), ["air_temp"] * 4)
    outages = (hours % 360 >= 120) & (hours % 360 < 216)
    short = outages & (hours % 12 >= 3) & (hours % 12 < 9)
    found = []
    for hidden in (short, outages):
        visible = replace(truth, values=np.where(hidden[:, None], np.nan, truth.values))
        encoder, model = (
            Encoder.of(visible, others),
            catalogue.entry("StationFill").build({}, SETUP),
        )
        model.fit(inputs := encoder.inputs(visible, others))
        filled = encoder.values.to_units(model.impute(inputs).values)
        found.append(np.abs(filled - truth.values)[short].mean())
    assert found[0] <= 1.05 * found[1], found


def test_a_heat_wave_that_a_neighbour_saw_may_pass_the_stations_own_record():
    weather = with_extremes(1000)[0][:, :1]
    hidden = ((np.arange(1000) > 500) & (np.arange(1000) < 560))[:, None]
    weather = weather + 15 * hidden
    own = weather + 0.3 * np.random.default_rng(1).normal(size=weather.shape)
    assert errors(series_of(own), hidden, neighbours=series_of(weather)).mae < 0.3


def test_it_follows_a_rhythm_that_is_not_the_weathers():
    hours = np.arange(2000)
    tide = np.sin(2 * np.pi * hours / 12.42) + 0.1 * np.random.default_rng(0).normal(size=2000)
    hidden = ((hours > 900) & (hours < 1000))[:, None]
    assert errors(series_of(tide[:, None], ["level"]), hidden).mae < 0.25


@settings(max_examples=40)
@given(
    rows=st.integers(1, 150),
    missing=st.sampled_from([0, 0.3, 0.95, 1]),
    kind=st.sampled_from(["noise", "constant", "rain", "twins"]),
    step_s=st.sampled_from([60, 420, 3600, 86_400]),
    seed=st.integers(0, 99),
)
def test_any_short_or_empty_or_degenerate_record_gets_ordered_finite_bands(
    rows, missing, kind, step_s, seed
):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(rows, 3))
    values[:, 0] = {
        "noise": values[:, 0],
        "constant": 7,
        "rain": values[:, 0] > 1.5,
        "twins": values[:, 1],
    }[kind]
    values[generator.random(values.shape) < missing] = np.nan
    series = series_of(values, step_s=step_s)
    inputs, model = (
        Encoder.of(series).inputs(series),
        catalogue.entry("StationFill").build({}, SETUP),
    )
    model.fit(inputs)
    answer = model.impute(inputs)
    assert np.isfinite([answer.lower, answer.upper]).all()
    assert ((answer.lower <= answer.values + 1e-9) & (answer.values <= answer.upper + 1e-9)).all()


@given(st.integers(0, 999))
def test_the_warp_is_monotone_and_undone_by_its_inverse(seed):
    observed = np.sort(np.random.default_rng(seed).gamma(0.3, size=200).round(1))
    warp = Warp.of(observed)
    assert (np.diff(warp.forward(observed)) >= 0).all()
    np.testing.assert_allclose(warp.back(warp.forward(observed)), observed, atol=1e-9)


def test_the_gradient_is_that_of_the_marginal_likelihood():
    generator = np.random.default_rng(0)
    features, target = (
        generator.normal(size=(40, 3)).astype("f4"),
        generator.normal(size=40).astype("f4"),
    )
    points = process.Points(np.arange(40) * 3, features, (np.arange(40) < 9).astype("f4"))
    shapes, weights = (
        long.candidate_shapes(120, 3600, 17.0),
        process.prior(np.ones(3), long.PRIOR_VARIANCES),
    )

    def likelihood(log_weights):
        factor = process.Kernel(log_weights, shapes).factor(points).astype(float)
        return -np.sum(np.linalg.solve(factor, target) ** 2) / 2 - np.log(factor.diagonal()).sum()

    slopes = [
        (likelihood(weights + d) - likelihood(weights - d)) / 0.1
        for d in 0.05 * np.eye(len(weights))
    ]
    np.testing.assert_allclose(
        process.Kernel(weights, shapes).gradient(points, target), slopes, rtol=0.02, atol=0.03
    )


def test_a_new_loggers_first_days_are_filled_no_worse_than_by_a_line(airports):
    found, line = [], []
    for first in range(0, 800, 40):
        truth = airports[1].select(FOUR[:2]).rows(first, first + 40)
        hidden = np.zeros(truth.values.shape, dtype=bool)
        hidden[20:23] = True
        found.append(errors(truth, hidden))
        visible = np.where(hidden, np.nan, truth.values)
        straight = np.column_stack([interpolate(column) for column in visible.T])
        scaled = np.abs(straight - truth.values) / np.nanstd(visible, axis=0, ddof=1)
        line.append(np.nanmean(scaled[hidden]))
    assert np.mean([each.mae for each in found]) < 1.05 * np.mean(line)
    assert np.mean([each.coverage for each in found]) > 0.75


def test_among_many_neighbours_it_finds_the_one_that_tells():
    generator = np.random.default_rng(0)
    others = lfilter([1], [1, -0.9], generator.normal(size=(12, 600))).T
    truth = series_of(np.tanh(others[:, [9]]), ["rel_humidity"])
    hidden = (np.arange(600) // 100 == 3)[:, None]
    assert errors(truth, hidden, neighbours=series_of(others, ["rel_humidity"] * 12)).mae < 0.25


def test_held_out_scores_are_those_of_solving_without_the_fold():
    generator = np.random.default_rng(0)
    features, target = (generator.normal(size=size).astype("f4") for size in ((130, 3), 130))
    points = process.Points(np.arange(130), features, np.zeros(130, "f4"))
    weights = process.prior(np.ones(3), long.PRIOR_VARIANCES)
    kernel = process.Kernel(weights, long.candidate_shapes(130, 3600, 17.0))
    scores = process.Posterior(kernel, points, target).held_out(30).scores(np.array([0, 5, 10]))
    for fold in (np.arange(100, 105), np.arange(105, 110), np.arange(110, 130)):
        rest = np.delete(np.arange(130), fold)
        without = process.Posterior(kernel, points[rest], target[rest])
        mean, deviation = without.at(points[fold], np.arange(len(fold)))
        np.testing.assert_allclose(scores[fold - 100], (target[fold] - mean) / deviation, atol=0.02)
