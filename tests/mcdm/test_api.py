"""The ranking from Python, and the document that users' scripts read."""

import json

import pytest

from gapfarm.errors import InputError
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.api.ranking import rank_sweep, sweep_picks
from tests.commands import gapfarm, refusal
from tests.mcdm.sweeps import MadeSweep


@pytest.fixture
def made():
    """With a budget's breach, a tie, a failure, tuning, two boards and two hardware classes."""
    made = MadeSweep()
    made.join("one", reference_s=1)
    made.join("two", reference_s=1)
    made.join("pi", "raspberry")
    made.add("Mean", 0.8, worker="two")
    made.add("Lerp", 0.9, worker="pi")
    made.add("DLinear", 0.6, fit_s=10)
    made.add("DLinear", 0.4, role="tuned", fit_s=10)
    made.add("Big", 0.1, ram_mb=900)
    made.add("Broken", 0.1, state="failed")
    return made


def test_a_ranking_has_a_row_a_model_and_prints_nothing(made, capsys):
    ranking = rank_sweep(made.db, "made", max_ram=800, max_time="5min", price="20%")
    table = ranking.table
    assert ranking.recommended == "DLinear"
    assert table.model.tolist() == ["DLinear", "Mean", "Big", "Broken"]
    assert table.standing.tolist() == ["pick", "", "over budget", "lacks cases"]
    assert table.score[0] == pytest.approx(0.4 * 1.2, rel=1e-4)
    assert repr(ranking).startswith("Recommended on orin: DLinear\n  Error: MAE of air_temp")
    assert "`farm.logs(" in " ".join(ranking.warnings)
    picks = sweep_picks(made.db, "made", hardware="raspberry")
    assert (picks.hardware, picks.pick(picks.winner("hill")).model) == ("raspberry", "Lerp")
    assert capsys.readouterr() == ("", "")


def test_a_sweep_with_nothing_to_rank_says_why():
    made = MadeSweep()
    with pytest.raises(InputError, match=r"has ended yet; see `sweep.status\(\)`"):
        rank_sweep(made.db, "made")
    made.add("Broken", 0.1, state="failed")
    ranking = rank_sweep(made.db, "made", deploy="impute")
    assert (ranking.recommended, ranking.reasons) == (None, {"Why": "No job has succeeded."})
    assert ranking.table.model.tolist() == ["Broken"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rams": 1}, 'no ranking option "max_rams"; did you mean "max_ram"'),
        ({"max_ram": -1}, "max_ram=: .*greater than 0"),
        ({"max_ram": "lots"}, "max_ram=: "),
        ({"max_ram": True}, "max_ram=: needs a number"),
        ({"max_ram": float("nan")}, "max_ram=: "),
        ({"max_time": "5m"}, 'max_time=: "5m" is not a duration'),
        ({"max_error": 1.5}, "max_error=: "),
        ({"price": 20}, 'price=: write "20%"'),
        ({"price": "-5%"}, "price=: must be from 0%"),
        ({"price_on": "ram"}, "price_on=: .*time, energy"),
        ({"deploy": "edge"}, "deploy=: .*'train' or 'impute'"),
        ({"weights": {"mae": 0}}, "weights=: must not all be zero"),
        ({"bounds": {"mae": (1, 0)}}, "bounds=: mae: the lower bound"),
        ({"alpha": 2}, "alpha=: "),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Preferences.of(**options)


def test_options_are_read_as_people_write_them_and_the_command_line_names_its_flags():
    given = Preferences.of(max_time="0.5s", price="150%", criteria="mae", max_ram=None)
    assert (given.budgets, given.price, given.criteria) == ({"time": 0.5}, 1.5, ("mae",))
    assert Preferences.of(max_time="5min", price=0) == Preferences(budgets={"time": 300}, price=0)
    stated = Preferences.of(max_ram="1.5 GB", max_time="100ms", max_energy="2Wh", max_power="7W")
    assert stated.budgets == {"ram": 1536, "time": 0.1, "energy": 7200, "power": 7}
    with pytest.raises(InputError, match="any of MB, MiB, GB") as raised:
        Preferences.of(max_ram="512 W")
    assert raised.value.setting == "max_ram"
    assert "--max-ram: " in refusal("rank", "made", "--max-ram", 0)


RELEASED_KEYS = {
    "": "source state preferences recommended recommended_by_station reasons warnings standings "
    "criteria benefit weights scores ranks winners spearman pareto not_positive alpha_sensitivity "
    "first_place_shares reversals station_agreement worst_ranks recommendation unmeasured hardware "
    "tuned repeats completeness station_rankings breakdown refitted tuning boards dropped "
    "recommended_by_hardware other_hardware",
    "preferences": "hardware tuned deploy budgets error_budgets price price_on floor criteria "
    "benefit weights alpha bounds log_scale",
    "standings": "model figures breaches score mae_interval win_share beats_pick_share",
    "standings.breaches": "model what value limit unit station",
    "alpha_sensitivity": "alpha method winners spearman ranks",
    "station_agreement": "stations spearman",
    "recommendation": "model figures mae_interval errors gain holds tied",
    "recommendation.errors": "variable unit mae interval",
    "recommendation.gain": "over share interval",
    "recommendation.holds": "low high below above",
    "completeness": "cases unfinished void lacking failed disturbed",
    "completeness.failed": "job_id model case cause detail",
    "completeness.failed.case": "station scenario repeat",
    "station_rankings.hill": "criteria benefit weights scores ranks winners spearman pareto "
    "not_positive",
    "breakdown": "stations scenarios variables gap_lengths",
    "breakdown.stations": "name winner tied most_accurate gaps cells contest mae_loss score_loss",
    "breakdown.stations.contest.standings": "model figures breaches score",
    "tuning": "picks moves",
    "tuning.moves": "model mae place topsis notes",
    "boards": "offsets other_pick other_topsis",
    "boards.offsets.one": "time_ratio power_w idle_power_w",
    "other_hardware": "recommended hardware standings ranks",
}


def test_the_json_document_keeps_every_released_key(made):
    document = gapfarm("rank", "made", "--max-ram", 800, "--json").json
    for path, keys in RELEASED_KEYS.items():
        found = document
        for key in filter(None, path.split(".")):
            found = found[key][-1] if isinstance(found[key], list) else found[key]
        assert set(keys.split()) <= found.keys(), path
    from_python = json.loads(json.dumps(rank_sweep(made.db, "made", max_ram=800).to_dict()))
    assert from_python["standings"] == document["standings"]
