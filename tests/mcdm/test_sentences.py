"""What a ranking says in words must be true of its figures."""

from dataclasses import replace

import pytest

import gapfarm
from gapfarm.gaps.scenario import Blocks
from gapfarm_mcdm.load import load_sweep
from gapfarm_orchestrator.api.ranking import rank_sweep
from gapfarm_orchestrator.report.tables.details import detail_tables
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.methods import Methods
from tests.mcdm.sweeps import MadeSweep


def rank(made, **options):
    return rank_sweep(made.db, made.name, **options)


@pytest.mark.parametrize(("quick_error", "pick"), [(0.99, "Quick"), (1.01, "Slow")])
def test_the_rule_is_stated_as_it_is_applied_even_at_a_high_price(quick_error, pick):
    """At 100%, half the error pays for ten times the time. It need not be "100% less"."""
    made = MadeSweep(stations=["hill"], repeats=1)
    made.add("Quick", quick_error, fit_s=1, impute_s=0)
    made.add("Slow", 0.5, fit_s=10, impute_s=0)
    ranking = rank(made, price="100%")
    assert ranking.recommended == pick
    assert ranking.reasons["Rule"].startswith("Ten times the time counts as 100% more error")


def expected_of_a_fill(ranking):
    """The same ranking, as if the gaps had been copies of the station's own."""
    main = ranking.decision.main
    errors = [replace(e, of_the_fill=True, confidence=0.9) for e in main.recommendation.errors]
    return replace(main, recommendation=replace(main.recommendation, errors=tuple(errors)))


def test_two_repeats_that_differ_fivefold_are_said_to_bound_nothing():
    """With Student's t of 12.7 for one degree of freedom, 0.6 ± 0.4 is raised 4,700-fold."""
    made, steady = (MadeSweep(stations=["hill"], repeats=2, name=name) for name in ("made", "even"))
    made.add("Net", lambda station, scenario, repeat: (0.2, 1.0)[repeat])
    steady.add("Net", 0.5)
    ranking = rank(made)
    assert ranking.table.mae_upper[0] > 100
    assert ranking.reasons["Error"].endswith(
        "0.600 overall, but too few gaps were scored to bound that."
    )
    said = dict(advice.reasons(expected_of_a_fill(ranking), ranking.decision.preferences))
    assert said["Expect"].startswith("Too few gaps were scored to bound a fill's error in air_temp")
    picks = gapfarm.Farm().sweep("even").compare("made").reasons["Picks"]
    assert picks.endswith("20% higher, but too few gaps were scored to bound that.")
    assert rank(steady).reasons["Error"].endswith("(95%: 0.500 to 0.500).")


def test_the_table_for_a_paper_says_what_its_ranges_are_ranges_of():
    made = MadeSweep(stations=["hill"])
    made.add("Net", 0.5)
    ranking = rank(made)
    assert detail_tables(ranking.decision.main)[0].note.startswith("A 95% range is for the MAE")
    note = detail_tables(expected_of_a_fill(ranking))[0].note
    assert note.startswith("A 90% range is for the error of filling the station's real gaps")


def test_a_ranking_says_why_it_counts_fewer_jobs_than_the_sweep():
    made = MadeSweep(stations=["hill"], repeats=2)
    made.add("Net", 0.5, lambda station, scenario, repeat: repeat == 0)
    made.add("Net", 0.5, lambda station, scenario, repeat: repeat == 1, measured=False)
    assert "also includes" not in rank(made).reasons["Measured"]
    made.add("Poor", 2, role="screen", note="dropped: it trailed")
    made.add("Net", 0.4, role="tuned")
    assert gapfarm.Farm().sweep(made.name).status().done == 6
    assert rank(made, tuned=False).reasons["Measured"].startswith("1 of the 2 ranked jobs")
    assert rank(made).reasons["Measured"] == (
        "Every ranked job, on orin. The sweep's count of jobs also includes the models that the "
        "race dropped, tuning's trials and the untuned results."
    )


def test_costs_as_deployed_are_not_described_as_those_of_a_benchmark():
    made = MadeSweep(deployed=True, stations=["hill"], repeats=1, scenarios=[Blocks().label])
    made.add("Net", 0.5)
    made.deploy("Net", startup_s=0.6, impute_s=0.2, ram_mb=104)
    results = load_sweep(made.name, made.db)
    for deploy, work in {"train": "to fit and impute", "impute": "to start and fill"}.items():
        assert f"time {work}" in Methods.of(results, made.decide(deploy=deploy), "1").paragraph
    decision = made.decide(deploy="impute")
    said = dict(advice.reasons(replace(decision.main, fill_overhead_mb=56), decision.preferences))
    assert said["Cost"].endswith("counts up to 56.0 MB for the variables that were not tested.")
