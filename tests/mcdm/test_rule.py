"""The price rule's arithmetic, against hand calculations."""

import numpy as np
import pytest

from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import (
    Breach,
    PriceRanking,
    RankedModel,
    holding_range,
    rank_by_price,
    score,
)


def test_each_tenfold_of_cost_above_the_floor_adds_the_price():
    assert [score(0.5, seconds) for seconds in (0, 0.3, 1, 10, 1000)] == pytest.approx(
        [0.5, 0.5, 0.5, 0.55, 0.6655]
    )
    assert score(2, 500, price=0.5, floor=5) == pytest.approx(2 * 1.5 * 1.5)


def holds(pick, floor=1.0, **offers):
    found = holding_range(pick, offers, floor)
    return found.low, found.below, found.high, found.above


def test_a_pick_holds_between_the_prices_at_which_its_nearest_rivals_draw_level():
    offers = {
        "Dear": (1 / 1.05**2, 1000),
        "Dearer": (1 / 1.02**3, 10_000),
        "Pick": (1, 10),
        "Cheap": (1.3, 1),
        "Free": (1.5, 0.001),
        "Worse": (1.01, 10),
        "Wasteful": (1.01, 100),
    }
    assert holds("Pick", **offers) == pytest.approx((0.05, "Dear", 0.3, "Cheap"))
    near = {"Dear": (0.5 / 1.1**0.5, 10), "Pick": (0.5, 10**0.5), "Cheap": (0.5 * 1.2**0.5, 1)}
    assert holds("Pick", **near) == pytest.approx((0.1, "Dear", 0.2, "Cheap"))
    assert holds("Pick", floor=10, Pick=(1, 10), Cheap=(1.3, 1)) == (0, None, None, None)
    # The rival would need a price of 102,300%, and none over 1,000% can be asked for.
    assert holds("Pick", Pick=(1, 10**0.1), Cheap=(2, 1)) == (0, None, None, None)


def test_a_perfect_pick_and_a_hopeless_rival_set_no_limit():
    assert holds("Pick", Pick=(0, 10), Cheap=(1, 1), Twin=(0, 100)) == (0, None, None, None)
    assert holds("Pick", Pick=(1, 1), Same=(1, 10), Worse=(2, 10)) == (0, None, None, None)
    assert holds("Pick", Pick=(1, 1.01), Cheap=(2, 1)) == (0, None, None, None)


def test_equal_scores_go_to_the_cheaper_model_and_those_over_budget_come_last():
    field = {"Best": (0.1, 1), "A": (0.5, 0.9), "C": (0.5, 0.2), "B": (0.5, 0.2), "Z": (0.4, 1)}
    matrix = Matrix(tuple(field), ("mae", "time_s"), np.array(list(field.values())))
    ranking = rank_by_price(matrix, [Breach("Best", "ram_mb", 2, 1, "MB", None)], Preferences())
    assert [each.model for each in ranking.models] == ["Z", "B", "C", "A", "Best"]
    assert ranking.winner == "Z"
    assert rank_by_price(matrix.select(["mae"]), [], Preferences()).winner is None


def test_a_rival_is_tied_from_five_percent_of_the_draws():
    shares = {"Pick": 1, "Near": 0.3, "Edge": 0.05, "Behind": 0.049, "Far": 0}
    models = [
        RankedModel(n, {}, score=1, win_share=0, beats_pick_share=s) for n, s in shares.items()
    ]
    assert PriceRanking(tuple(models)).tied == ("Near", "Edge")
