import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gapfarm.data.features import Scaling
from gapfarm.models.interface import Imputation
from gapfarm.scoring.acceptance import AcceptanceRule, accepted
from gapfarm.scoring.errors import score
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
    rows = scored[:, 1]
    in_units = truth.values[rows, 1], scaling.to_units(fills)[rows, 1]
    assert by_variable[1].mae_units == pytest.approx(metrics.mean_absolute_error(*in_units))
    assert by_variable[1].unit == "%"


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
