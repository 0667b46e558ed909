from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gapfarm.data.features import Scaling
from gapfarm.models.interface import Imputation
from gapfarm.scoring.acceptance import AcceptanceRule, accepted
from gapfarm.scoring.scores import score
from tests.series import noise, series_of


@given(st.integers(0, 1000))
def test_errors_are_scikit_learns_on_the_hidden_cells_only(seed):
    generator = np.random.default_rng(seed)
    truth = series_of(noise(200, seed=seed).values * [5, 20, 2, 2] + 10)
    scored, fills = generator.random((200, 4)) < 0.2, generator.normal(size=(200, 4))
    scaling = Scaling.of(np.where(scored, np.nan, truth.values))
    answer = Imputation(fills, fills - 1, fills + 1)
    pooled, by_variable = score(truth, answer, scored, scaling)

    pair = scaling.to_z(truth.values)[scored], fills[scored]
    assert pooled.mae == pytest.approx(metrics.mean_absolute_error(*pair))
    assert pooled.rmse == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert pooled.r2 == pytest.approx(metrics.r2_score(*pair))
    assert pooled.coverage == np.mean(np.abs(pair[0] - pair[1]) <= 1)
    assert pooled.hidden_cells == scored.sum()
    assert [errors.unit for errors in by_variable] == ["°C", "%", "m/s", "m/s"]
    for column, errors in enumerate(by_variable):
        rows = scored[:, column]
        seen, hidden = truth.values[~rows, column], truth.values[rows, column]
        mean, std = seen.mean(), seen.std(ddof=1)
        in_units = hidden, fills[rows, column] * std + mean
        in_z = (hidden - mean) / std, fills[rows, column]
        assert (errors.variable, errors.hidden_cells) == (truth.variables[column], rows.sum())
        assert errors.mae == pytest.approx(metrics.mean_absolute_error(*in_z))
        assert errors.rmse == pytest.approx(metrics.root_mean_squared_error(*in_z))
        assert errors.mae_units == pytest.approx(metrics.mean_absolute_error(*in_units))
        assert errors.rmse_units == pytest.approx(metrics.root_mean_squared_error(*in_units))
        assert errors.r2 == pytest.approx(metrics.r2_score(*in_units))
        assert errors.coverage == np.mean(np.abs(in_z[0] - in_z[1]) <= 1)


def test_a_small_case_worked_by_hand():
    """Temperature is missed by 1 and 7 °C, and the flux by 30. No humidity is hidden."""
    truth = series_of([[12, 50, 100], [16, 60, 200]], ["air_temp", "rel_humidity", "flux"])
    scored = np.array([[True, False, True], [True, False, False]])
    scaling = Scaling(mean=np.array([10.0, 0, 100]), std=np.array([2.0, 1, 10]))
    answer = Imputation(np.array([[1.5, 50, 3], [-0.5, 60, 10]]))
    pooled, (temperature, flux) = score(truth, answer, scored, scaling)
    assert (temperature.mae_units, temperature.rmse_units) == (4, 5)
    assert (temperature.mae, temperature.rmse, temperature.acceptance) == (2, 2.5, 0.5)
    assert temperature.r2 == pytest.approx(1 - 50 / 8)
    assert (flux.variable, flux.unit, flux.mae_units, flux.acceptance) == ("flux", None, 30, None)
    assert (pooled.hidden_cells, pooled.acceptance) == (3, 0.5)
    assert pooled.mae == pytest.approx((0.5 + 3.5 + 3) / 3)

    rules = {"air_temp": AcceptanceRule(tolerance=8), "flux": AcceptanceRule(tolerance=29)}
    assert score(truth, answer, scored, scaling, rules)[0].acceptance == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("lower", "upper", "coverage"),
    [
        (2, 3, 1),
        (1, 2, 1),
        (2 + 1e-9, 3, 1),
        (1, 2 - 1e-9, 1),
        (2.001, 3, 0),
        (1, 1.999, 0),
        (1, None, None),
        (None, 3, None),
    ],
)
def test_an_interval_covers_a_truth_on_its_bound_but_none_beyond(lower, upper, coverage):
    bounds = [None if bound is None else np.array([[bound]]) for bound in (lower, upper)]
    answer, scaling = Imputation(np.array([[2.0]]), *bounds), Scaling(np.zeros(1), np.ones(1))
    assert score(series_of([[2]]), answer, np.array([[True]]), scaling)[0].coverage == coverage


def test_a_truth_that_varies_a_little_has_an_r2():
    truth, scaling = series_of([[0], [0.002]]), Scaling(np.zeros(1), np.ones(1))
    pooled, _ = score(truth, Imputation(np.zeros((2, 1))), np.ones((2, 1), bool), scaling)
    assert pooled.r2 == pytest.approx(-1)


def test_what_cannot_be_known_is_none():
    truth, scored = series_of([[1], [1], [3]], ["flux"]), np.array([[True], [True], [False]])
    pooled, _ = score(truth, Imputation(np.zeros((3, 1))), scored, Scaling.of(truth.values))
    assert (pooled.r2, pooled.acceptance, pooled.coverage) == (None, None, None)


VARIABLES = ("air_temp", "dew_point", "air_temp_max", "rel_humidity", "rain")
TRUTH = [20, 19, 21, 99, 0]


@pytest.mark.parametrize(
    ("filled", "rules", "expected"),
    [
        (TRUTH, {}, [1, 1, 1, 1, 1]),
        ([20, 17, 23.1, 96, 1], {}, [1, 1, 0, 1, 1]),
        ([20, 19, 21, 100.5, -0.1], {}, [1, 1, 1, 0, 0]),
        ([20, 20.5, 21, 99, -1e-9], {}, [0, 0, 1, 1, 1]),
        ([21.5, 19, 21, 99, 0], {}, [0, 1, 0, 1, 1]),
        (
            [20, 19, 21, 90, 0],
            {"rel_humidity": AcceptanceRule(tolerance=10), "dew_point": AcceptanceRule(low=19.5)},
            [1, 0, 1, 1, 1],
        ),
    ],
    ids=["exact", "tolerance", "limits", "dew above air", "air above maximum", "own rules"],
)
def test_a_fill_is_accepted_within_tolerance_and_limits_and_in_order(filled, rules, expected):
    assert accepted(series_of([TRUTH], VARIABLES), np.array([filled], float), rules).tolist() == [
        expected
    ]


def passes(variable, truth, fills, unit=None, **rule):
    series = series_of([[truth]] * len(fills), [variable])
    series = replace(series, units=(unit,)) if unit else series
    rules = {variable: AcceptanceRule(**rule)}
    return accepted(series, np.array(fills, float)[:, None], rules)[:, 0].tolist()


@pytest.mark.parametrize(
    ("variable", "truth", "tolerance"),
    [
        ("air_temp", -20, 2),
        ("rel_humidity", 50, 3),
        ("rain", 5, 1),
        ("wind_speed", 5, 1),
        ("pressure", 1000, 1),
    ],
)
def test_the_default_tolerances_are_the_manuals(variable, truth, tolerance):
    misses = [-tolerance - 0.01, -tolerance, tolerance, tolerance + 0.01]
    assert passes(variable, truth, [truth + miss for miss in misses]) == [0, 1, 1, 0]


def test_a_rules_own_limits_hold_to_their_ends():
    fills = [9.99, 10, 25, 40, 40.01]
    assert passes("air_temp", 25, fills, tolerance=99, low=10, high=40) == [0, 1, 1, 1, 0]


def test_a_column_of_unknown_unit_has_no_default_tolerance_and_no_limits():
    for variable, unit in [("flux", None), ("pressure", "counts"), ("pressure", "volts")]:
        assert np.isnan(passes(variable, 1000, [1000], unit)).all()
        fills = [-5000, 5000, 7001]
        assert passes(variable, 1000, fills, unit, tolerance=6000) == [1, 1, 0]


def test_two_variables_are_held_in_order_row_by_row_and_only_in_one_unit():
    truth = series_of([[5, 5]] * 4, ["wind_speed", "wind_gust"])
    fills = np.array([[4.5, 5.5], [5, 5], [5 + 1e-9, 5], [5.01, 5]])
    assert accepted(truth, fills, {}).tolist() == [[1, 1], [1, 1], [1, 1], [0, 0]]
    for unit in ["counts", "volts"]:
        assert accepted(replace(truth, units=("m/s", unit)), fills, {})[:, 0].tolist() == [1] * 4


@pytest.mark.parametrize(
    "rule", [{"tolerance": 0}, {"tolerance": -1}, {"low": 5, "high": 5}, {"low": 6, "high": 5}]
)
def test_a_rule_that_nothing_could_meet_is_refused(rule):
    with pytest.raises(ValueError, match=r"greater than 0|low must be below high"):
        AcceptanceRule(**rule)


def test_a_rule_may_give_one_limit_or_a_fine_tolerance():
    assert passes("rain", 1, [1.05, 1.2], tolerance=0.1) == [1, 0]
    assert passes("rain", 1, [1.05, 1.2], high=1.1) == [1, 0]
