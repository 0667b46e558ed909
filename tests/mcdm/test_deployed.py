"""Ranking on what the real command costs, and choosing a board and power mode with the model."""

import base64
import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from gapfarm.data.series import Series
from gapfarm.errors import InputError
from gapfarm.sweep_spec import SweepSpec
from gapfarm_mcdm.results.records import WholeRecord
from gapfarm_orchestrator.api.ranking import rank_sweep, sweep_picks
from tests.commands import gapfarm, refusal
from tests.mcdm.sweeps import FACTS, MadeSweep

LOW, HIGH = "orin-nano-15w-3fa2c1", "orin-nano-25w-77b0e4"
NANO = replace(FACTS, board="Orin Nano", meter="INA3221 VDD_IN")
AT_25_W = replace(NANO, power_mode="25W")


def rank(made, **options):
    return rank_sweep(made.db, "made", **options)


@pytest.fixture
def made():
    """By their benchmark jobs, Torchy and Lean cost the same."""
    made = MadeSweep(deployed=True, stations=["hill"], repeats=1)
    made.add("Torchy", 0.50, ram_mb=111, impute_s=0.038)
    made.add("Lean", 0.52, ram_mb=111, impute_s=0.038)
    made.deploy("Lean", startup_s=0.6, impute_s=0.2, ram_mb=140, power_w=9, idle_power_w=5)
    return made


def test_budgets_and_the_price_use_the_whole_command(made):
    made.deploy("Torchy", startup_s=9.9, impute_s=0.1, ram_mb=630, power_w=8, idle_power_w=5)
    assert rank(made).recommended == rank(made, max_ram=200).recommended == "Torchy"
    table = rank(made, deploy="impute").table
    assert table.model.tolist() == ["Lean", "Torchy"]
    assert table.score.tolist() == pytest.approx([0.52, 0.50 * 1.1], rel=1e-4)
    assert table[["time_s", "energy_j", "ram_mb"]].iloc[1].tolist() == pytest.approx([10, 80, 630])
    for budget in ({"max_ram": 200}, {"max_time": 2}, {"max_energy": 20}):
        standings = rank(made, deploy="impute", price=0, **budget).table.standing
        assert standings.tolist() == ["pick", "over budget"]
    assert rank(made, deploy="impute", max_ram=120).reasons["Lean"] == (
        "ram_mb is 140 MB (limit 120 MB)."
    )


def test_a_day_is_counted_for_the_chosen_interval(made):
    made.deploy("Torchy", startup_s=99, impute_s=1, ram_mb=630, power_w=8, idle_power_w=5)
    # 96 fills of 7.2 J, and 5 W for the other 86,323.2 s.
    assert rank(made, deploy="impute").reasons["A day"] == (
        "0.192 Wh for a fill every 15 min, or 120 Wh with the board idling in between."
    )
    found = gapfarm("rank", "made", "--deploy", "impute", "--every", "1min", "--json").json
    assert found["deployed"]["Lean"]["daily_wh"] == pytest.approx(1440 * 7.2 / 3600)
    assert found["deployed"]["Torchy"]["daily_with_idle_wh"] == pytest.approx(8 * 24)
    assert "Too slow to fill every 1 min: Torchy." in found["warnings"]
    assert "--every has a meaning only" in refusal("rank", "made", "--every", "1h")


def test_until_all_are_measured_the_first_does_not_win_and_a_ram_budget_is_refused(made):
    made.deploy("Torchy", state="queued")
    ranking = rank(made, deploy="impute")
    assert ranking.recommended == "Torchy" and "one impute call" in " ".join(ranking.warnings)
    with pytest.raises(InputError, match="not every model has been measured as deployed"):
        rank(made, deploy="impute", max_ram=200)


def test_a_sweep_without_the_figures_says_how_to_get_them():
    MadeSweep().add("Lean", 0.5)
    said = refusal("rank", "made", "--deploy", "impute", "--max-ram", 200)
    assert "--max-ram cannot be checked" in said and "`deployed = true`" in said


def test_a_model_that_cannot_be_deployed_keeps_its_results_but_cannot_win_as_deployed(made):
    made.deploy("Torchy", state="failed")
    assert rank(made).recommended == "Torchy"
    ranking = rank(made, deploy="impute", price=0)
    assert ranking.table.standing.tolist() == ["pick", "not deployed"]
    assert "as deployed: Torchy. For Torchy: over 60 s." in " ".join(ranking.warnings)


def test_tuned_results_take_the_tuned_bundles_costs_on_the_median_board():
    made = MadeSweep(deployed=True)
    for worker, reference_s in {"one": 1, "two": 1, "slow": 2}.items():
        made.join(worker, reference_s=reference_s)
    made.add("Net", 0.6)
    made.add("Net", 0.5, role="tuned", worker="two")
    made.deploy("Net", startup_s=0.5, impute_s=0.5, ram_mb=100)
    made.deploy("Net", startup_s=4, impute_s=2, ram_mb=300, tuned=True, worker="slow")
    for tuned, costs in ((True, [3, 300]), (False, [1, 100])):
        table = rank(made, deploy="impute", tuned=tuned).table
        assert table[["time_s", "ram_mb"]].iloc[0].tolist() == pytest.approx(costs)


def two_modes(other=AT_25_W, where=lambda *case: True):
    """At 25 W DLinear is quicker and takes more energy, and by luck it errs a little less."""
    made = MadeSweep(deployed=True, repeats=1, rows=200)
    made.join("low", LOW, facts=replace(NANO, power_mode="15W"))
    made.join("high", HIGH, facts=other)
    for worker, error, seconds, watts in (("low", 0.5, 1.0, 6), ("high", 0.49, 0.8, 9)):
        cases = where if worker == "high" else lambda *case: True
        for model, mae, share in (("DLinear", error, 1), ("Lerp", 0.9, 0.5)):
            costs = {"worker": worker, "power_w": watts}
            made.add(model, mae, cases, fit_s=30 * seconds * share, **costs)
            made.deploy(model, startup_s=seconds * share, impute_s=0.1, idle_power_w=5, **costs)
    return made


def test_the_choice_of_a_power_mode_follows_the_priced_cost_and_the_budgets():
    made = two_modes()

    def chosen(**options):
        choice = rank(made, deploy="impute", **options).choice
        return choice and (choice.model, choice.hardware)

    assert chosen() == ("DLinear", HIGH)
    assert chosen(price_on="energy") == ("DLinear", LOW)  # 6.6 J against 8.1
    assert chosen(price_on="energy", max_time=1) == ("DLinear", HIGH)
    assert chosen(max_power=7) == ("DLinear", LOW)
    assert chosen(max_power=7, max_time=1) == ("Lerp", LOW)
    assert chosen(max_time=0.1) is None
    assert rank(made, price_on="energy").pairs.energy_j[:2].round().tolist() == [180, 216]
    assert rank(made, hardware="orin-nano-25w").to_dict()["hardware"] == HIGH


@pytest.mark.slow
def test_the_choice_is_in_the_terminal_the_json_and_the_report(tmp_path):
    two_modes()
    options = ("made", "--deploy", "impute", "--price-on", "energy")
    said = " ".join(gapfarm("rank", *options).out.split())
    assert said.startswith("Best pair by energy: DLinear at 15 W")
    assert "DLinear at 25 W takes 8.10 J, 23% more." in said
    choice = gapfarm("rank", *options, "--json").json["choice"]
    assert (choice["model"], choice["hardware"], len(choice["pairs"])) == ("DLinear", LOW, 4)
    gapfarm("report", *options, "-o", tmp_path / "made.html")
    page = (tmp_path / "made.html").read_text(encoding="utf-8")
    assert re.search("<h1>(.*)</h1>", page)[1] == "Best pair by energy: DLinear at 15 W"
    figure = base64.b64decode(re.search('base64,([^"]+)"', page)[1]).decode()
    assert all(f">{text}<" in figure for text in ("15 W", "25 W", "DLinear", "Energy (J)"))


def test_a_gpus_meter_is_not_compared_with_a_whole_modules():
    made = two_modes(replace(NANO, board="Xeon", meter="NVML, GPU only"))
    assert repr(rank(made)).endswith(f"Best pair by time: DLinear on {HIGH}")
    choice = rank(made, price_on="energy").to_dict()["choice"]
    assert choice["model"] is None and "meters cover different" in choice["reasons"]["Why"]


def test_classes_that_have_run_different_cases_are_not_compared():
    made = two_modes(where=lambda station, *_: station == "hill")
    assert rank(made).choice is None
    assert "same cases" in rank(made).to_dict()["choice"]["reasons"]["Why"]


def test_a_fill_takes_the_best_pair_and_not_the_pick_of_the_first_class():
    """DLinear errs less, but at 15 W it is over the budget for time."""
    made = two_modes()
    budget = {"deploy": "impute", "max_time": 1}
    assert rank(made, **budget).recommended == "Lerp"
    picks = sweep_picks(made.db, "made", **budget)
    assert (picks.winner(), picks.winner("hill"), picks.hardware) == ("DLinear", "DLinear", HIGH)
    assert sweep_picks(made.db, "made", hardware=LOW, **budget).winner() == "Lerp"


def test_a_races_own_budget_is_named_where_it_rules_a_model_out(made):
    made.deploy("Torchy", startup_s=9.9, impute_s=0.1, ram_mb=630, power_w=8, idle_power_w=5)
    spec = SweepSpec(name="made", stations=["hill"], deployed=True, race={"max_time": 2})
    made.change(spec=spec.model_dump(mode="json"))

    def is_named(**options):
        return "budget for time is the race's own" in " ".join(rank(made, **options).warnings)

    assert is_named(deploy="impute")
    assert not is_named() and not is_named(deploy="impute", max_time=3)


def test_the_terminals_table_shows_each_cost_that_has_a_budget(made):
    made.deploy("Torchy", startup_s=9.9, impute_s=0.1, ram_mb=630, power_w=8, idle_power_w=5)
    said = gapfarm("rank", "made", "--deploy", "impute", "--max-energy", 20).out
    assert re.search(r"Torchy !.* 80(\.0)? J", said)


@pytest.mark.parametrize(
    ("scored", "others"),
    [(("air_temp",), ("wind_speed", "wind_dir")), (("wind_sin", "wind_cos"), ("air_temp",))],
)
def test_what_is_left_to_the_default_model_is_named_as_fill_writes_it(scored, others):
    names = ("air_temp", "wind_speed", "wind_sin", "wind_cos")
    whole = Series(datetime(2024, 1, 1), 3600, names, ("°C", *["m/s"] * 3), np.ones((48, 4)))
    assert WholeRecord.of(whole, scored, 48).by_default == others
