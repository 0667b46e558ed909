"""Each variable's bias, totals, spreads and extremes, as criteria and as budgets."""

import pytest
from sqlalchemy import select

from gapfarm.errors import InputError
from gapfarm.store.tables import links, variable_scores
from gapfarm_orchestrator.report.text.advice import breach_phrase
from tests.commands import gapfarm, refusal
from tests.mcdm.sweeps import UNITS, MadeSweep

COLUMNS = ("hidden_cells", "bias", "fill_total", "truth_total", "fill_spread", "truth_spread")
RAIN = {
    # Dry's ratios of totals are 0.1 and 3 at the hill, which pool to 0.39 and not to 1.55.
    "Dry": [(30, -2.7, 9, 90, 1, 4), (10, 2, 30, 10, 3, 4), *[(20, 0, 0, 0, 0, 0)] * 2],
    "Wet": [(30, 0.3, 99, 90, 4, 4), (10, -0.4, 6, 10, 4, 4), *[(20, 0.5, 10, 0, 2, 0)] * 2],
}
"""For each model: the hill's two repeats, then the port's, where no hidden hour was wet."""


@pytest.fixture
def made(monkeypatch):
    monkeypatch.delitem(UNITS, "wind_cos")
    monkeypatch.setitem(UNITS, "rain", "mm")
    made = MadeSweep(repeats=2)
    made.add("Dry", 0.2)
    made.add("Wet", 0.3)
    return made


@pytest.fixture
def scored(made):
    own = variable_scores.c
    with made.db.write() as connection:
        blank = {"bias": 0, "fill_spread": 1, "truth_spread": 1, "extremes_days": 0}
        connection.execute(variable_scores.update().values(blank))
        for model, rows in RAIN.items():
            ids = select(links.c.job_id).where(links.c.slot.contains(model)).order_by("job_id")
            for job_id, row in zip(connection.scalars(ids).all(), rows, strict=True):
                values = dict(zip(COLUMNS, row, strict=True))
                values |= {"extremes_mae": row[0] / 10, "extremes_days": row[0] / 20}
                job = (own.job_id == job_id) & (own.variable == "rain")
                connection.execute(variable_scores.update().where(job).values(values))
    return made


def test_cases_are_pooled_as_sums(scored):
    metrics = scored.decide().main.by_price.of("Dry").metrics
    assert metrics["rain_total_ratio"] == pytest.approx(39 / 100)
    assert metrics["rain_bias"] == pytest.approx(-61 / 80)
    assert metrics["rain_spread_ratio"] == pytest.approx((120 / 640) ** 0.5)
    assert metrics["rain_extremes_mae"] == pytest.approx((3 * 1.5 + 0.5 + 2 + 2) / 4)
    assert "air_temp_total_ratio" not in metrics and "air_temp_extremes_mae" not in metrics


def test_a_budget_holds_at_each_station_and_counts_rain_made_up_at_a_dry_one(scored):
    def breaches(**options):
        field = scored.decide(**options).main.by_price.models
        return [breach_phrase(breach) for each in field for breach in each.breaches]

    assert scored.decide().recommended == "Dry"
    assert scored.decide(max_total_error={"rain": "25%"}).recommended == "Wet"
    assert breaches(max_total_error={"rain": 0.15}) == [
        "|rain_total_ratio − 1| is 0.61 at hill (limit 0.15)",
        "|rain_total_ratio − 1| is 0.25 (limit 0.15)",
    ]
    assert breaches(max_bias={"rain": 1}) == ["|rain_bias| is 1.525 mm at hill (limit 1 mm)"]
    assert len(breaches(max_extremes_error={"rain": 2.4})) == 2
    assert "Wet" in gapfarm("rank", "made", "--max-total-error", "rain=25%").out.splitlines()[0]
    assert '"15%"' in refusal("rank", "made", "--max-total-error", "rain=15")


@pytest.mark.parametrize("criterion", ["rain_total_ratio", "rain_bias", "Rain spread ratio"])
def test_a_criterion_is_judged_by_its_distance_from_the_ideal(scored, criterion):
    ranking = scored.decide(criteria=[criterion]).main
    assert ranking.classic.winners["topsis"] == ("Wet",)
    assert ("port" in ranking.classic_by_station) == (criterion == "rain_bias")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"max_total_error": {"air_temp": 0.1}}, "for air_temp, use its bias"),
        ({"criteria": "wind_speed_total_ratio"}, "name wind_speed in its `variables`"),
        ({"max_bias": {"rian": 1}}, 'did you mean "rain"'),
        ({"weights": {"air_temp_extremes_mae": 1}}, "no hidden value lies in a day"),
    ],
)
def test_what_cannot_be_known_is_refused_with_the_reason(scored, options, why):
    with pytest.raises(InputError, match=why):
        scored.decide(**options)


def test_results_from_before_these_scores_still_rank_and_say_how_to_get_them(made):
    assert made.decide().recommended == "Dry"
    for options in (["--max-bias", "rain=1"], ["--criteria", "mae,rain_total_ratio"]):
        assert "`gapfarm retry SWEEP --finished`" in refusal("rank", "made", *options)
    assert "stored before" in " ".join(gapfarm("rank", "made", "--details").out.split())
