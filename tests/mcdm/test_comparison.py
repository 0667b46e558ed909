"""Two sweeps side by side. `MadeSweep`s of one shape draw the same series and masks."""

import re

import numpy as np
import pytest

import gapfarm as library
from gapfarm.errors import InputError
from gapfarm.gaps.scenario import Blocks
from gapfarm.store.sweeps import RECORD, TEST
from gapfarm_orchestrator.report.figures import accuracy
from tests.commands import gapfarm, refusal
from tests.mcdm.sweeps import MadeSweep


def compared(first="old", second="new", **options):
    return library.Farm().sweep(first).compare(second, **options)


def hardness(station, scenario, repeat):
    """Some cases are far harder than others, for every model alike."""
    return (0.3, 1.0, 0.6)[repeat]


@pytest.fixture
def pair():
    old, new = MadeSweep(name="old"), MadeSweep(name="new")
    for made, gain in ((old, 1), (new, 0.95)):
        made.add("Net", lambda *case, gain=gain: gain * hardness(*case), fit_s=gain * 10)
        made.add("Mean", lambda *case: 2 * hardness(*case))
    old.add("Lucky", lambda *case: 1.5 * hardness(*case))
    new.add("Lucky", lambda *case: 1.5 * hardness(*case) * (1.2, 0.8, 1.1)[case[2]])
    old.add("Gone", 3)
    new.add("Fresh", 4)
    new.change(spec={"name": "new", "stations": ["hill", "port"], "epochs": 80})


def test_a_small_steady_change_is_clear_although_the_cases_differ_far_more(pair):
    comparison = compared()
    table = comparison.table.set_index("model")
    assert table.verdict.to_dict() == {
        **{"Net": "better", "Lucky": "unclear", "Mean": "identical"},
        **{"Fresh": "not compared", "Gone": "not compared"},
    }
    net = table.loc["Net"]
    assert (net.mae_first, net.change, net.upper) == pytest.approx((1.9 / 3, -0.05, -0.05))
    assert (net.fit_s_first, net.fit_s_second) == pytest.approx((10, 9.5))
    assert table.change["Lucky"] == pytest.approx((0.36 + 0.8 + 0.66) / 1.9 - 1)
    assert table.lower["Lucky"] < 0 < table.upper["Lucky"]
    assert np.isnan(table.mae_first["Fresh"]) and table.mae_second["Fresh"] == pytest.approx(4)
    assert "5% lower" in comparison.reasons["Picks"] and comparison.warnings == []
    assert repr(comparison).startswith("new against old, on 6 shared cases at 2 stations")
    assert b"Lucky" in accuracy.changes_plot(comparison.result).render("svg")


def test_the_command_shows_the_same_and_says_which_keys_differ(pair):
    document = gapfarm("compare", "old", "new", "--max-time", 9.8, "--json").json
    assert document["settings"] == [{"key": "epochs", "first": None, "second": 80}]
    assert (document["first"]["pick"], document["second"]["pick"]) == ("Lucky", "Net")
    assert document["picks"]["share"] == pytest.approx(0.95 / 1.5 - 1)
    said = gapfarm("compare", "old", "new").out
    assert re.search(r"Net +B +1 +9.50 +500", said)
    assert "-5.0%" in said and "epochs" in said and max(map(len, said.splitlines())) <= 80
    assert 'did you mean "new"' in refusal("compare", "old", "neww")


def test_keys_that_are_written_differently_but_came_to_the_same_are_no_difference():
    """The stations log every 15 minutes, and with no sensor only the first repeat is measured."""
    old, new = MadeSweep(name="old", stations=["hill"]), MadeSweep(name="new", stations=["hill"])
    for made in (old, new):
        made.add("Net", 0.5)
    new.change(spec={"name": "new", "stations": ["hill"], "step": "5min", "measure": "first"})
    assert gapfarm("compare", "old", "new", "--json").json["settings"] == []
    new.change(spec={"name": "new", "stations": ["hill"], "measure": "all"})
    assert gapfarm("compare", "old", "new", "--json").json["settings"] == [
        {"key": "measure", "first": "first", "second": "all"}
    ]


def test_cases_are_matched_by_their_content_and_the_others_never_count():
    old, new = MadeSweep(name="old"), MadeSweep(name="new", stations=("ridge", "quay"))
    old.add("Net", lambda station, *_: 0.5 if station == "hill" else 9)
    new.add("Net", 0.4, lambda station, *_: station == "ridge")
    new.add("Net", 0.4, lambda station, *_: station == "quay", state="queued")
    comparison = compared()
    assert comparison.table.change.tolist() == pytest.approx([-0.2])
    assert "3 cases at port" in comparison.warnings[0]
    assert "3 cases still to finish" in comparison.warnings[1]


@pytest.mark.parametrize(
    ("shape", "why"), [({"rows": 500}, "no series in common"), ({"block": 40}, "different cells")]
)
def test_sweeps_whose_cases_only_have_the_same_names_are_refused(shape, why):
    MadeSweep(name="old").add("Net", 0.5)
    MadeSweep(name="new", **shape).add("Net", 0.5)
    with pytest.raises(InputError, match=why):
        compared()


def test_costs_from_two_classes_come_with_a_warning():
    old, new = MadeSweep(name="old"), MadeSweep(name="new")
    new.join("one", "raspberry")
    old.add("Net", 0.5)
    new.add("Net", 0)
    assert "measured on orin and on raspberry" in compared().warnings[0]
    assert compared("new", "old").table.verdict.tolist() == ["worse"]


def test_under_any_budget_a_comparison_picks_what_the_ranking_does():
    """A budget for RAM also counts what a fill of the whole record takes."""
    made = MadeSweep(scenarios=[Blocks().label], parts=(TEST, RECORD))
    for model, mae, ram_mb in [("Large", 0.1, 400), ("Middling", 0.2, 200), ("Small", 0.3, 50)]:
        made.add(model, mae, fit_s=ram_mb / 100, ram_mb=ram_mb)
    sweep, picks = library.Farm().sweep(made.name), set()
    for budget in [{"max_ram": mb} for mb in range(100, 800, 100)] + [{"max_time": 3}]:
        picks.add(pick := sweep.rank(**budget).recommended)
        assert sweep.compare(made.name, **budget).to_dict()["first"]["pick"] == pick, budget
    assert picks == {None, "Small", "Middling", "Large"}
