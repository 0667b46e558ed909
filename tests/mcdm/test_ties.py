"""What is said of the pick's rivals."""

import re

import pytest
from scipy.stats import ttest_1samp

from gapfarm_mcdm.uncertainty import more_repeats
from gapfarm_orchestrator.api.ranking import rank_sweep
from tests.mcdm.sweeps import MadeSweep

STATIONS = ("hill", "port", "vale")


def ties(made, **options):
    return rank_sweep(made.db, made.name, **options).reasons["Ties"]


@pytest.mark.parametrize("state", ["failed", "queued", "cancelled"])
def test_a_rival_that_did_not_run_is_never_called_clearly_behind(state):
    made = MadeSweep()
    made.add("Lerp", 0.5)
    made.add("Net", 0.1, state=state)
    assert ties(made).startswith("Unknown") and "lack of cases: Net" in ties(made)
    made.add("Mean", 0.8)
    assert "every rival" not in ties(made) and "lack of cases: Net" in ties(made)


def test_nor_is_a_better_rival_that_is_over_budget():
    made = MadeSweep()
    made.add("Lerp", 0.5)
    made.add("Mean", 0.8)
    assert ties(made) == "None: every rival is clearly behind."
    made.add("Net", 0.1, ram_mb=900)
    assert ties(made, max_ram=800) == "None: it is clearly ahead of the 1 rival that could win."


def two_repeats(gains):
    """`gains` over Mean holds a row for each repeat, and a column for each station."""
    made = MadeSweep(stations=STATIONS, repeats=2)
    made.add("Mean", 0.8)
    made.add("Net", lambda station, _, repeat: 0.8 * (1 - gains[repeat][STATIONS.index(station)]))
    return made.decide().main.recommendation


@pytest.mark.parametrize(
    "gains", [[(0.14, 0.25, 0.2), (0.41, 0.3, 0.35)], [(0.14, 0.14, 0.14), (0.41, 0.41, 0.41)]]
)
def test_a_model_that_wins_six_cases_of_six_by_14_to_41_percent_is_not_tied(gains):
    pick = two_repeats(gains)
    assert (pick.model, pick.tied) == ("Net", ())
    assert 0 < pick.gain.interval[0] < 0.14


@pytest.mark.parametrize(
    "gains", [[(-0.05, 0.25, 0.2), (0.41, 0.3, 0.35)], [(0.01, 0.01, 0.01), (0.09, 0.09, 0.09)]]
)
def test_a_lost_case_or_a_lead_that_a_seed_could_give_leaves_two_repeats_tied(gains):
    assert two_repeats(gains).tied == ("Mean",)


def test_the_repeats_that_are_said_to_settle_a_tie_do_settle_it():
    def sweep(repeats):
        made = MadeSweep(name=f"of-{repeats}", stations=["hill"], repeats=repeats)
        made.add("Pick", 0.5)
        made.add("Rival", lambda *case: (0.49, 0.56)[case[2] % 2])
        return made

    more = int(re.search(r"About (\d+) more repeats would settle it", ties(sweep(2)))[1])
    assert ties(sweep(2 + more)).startswith("None")


def test_more_repeats_is_where_a_one_sided_t_test_first_passes():
    def passes(size):
        """On a sample with a mean of 1 and a standard deviation of 2."""
        outlier = 2 * ((size - 1) / 2) ** 0.5
        sample = [1 - outlier, 1 + outlier, *[1] * (size - 2)]
        return ttest_1samp(sample, 0, alternative="greater").pvalue < 0.05

    total = 3 + more_repeats(behind=1, standard_error=2 / 3**0.5, repeats=3)
    assert passes(total) and not passes(total - 1)
    assert more_repeats(behind=0.001, standard_error=1, repeats=3) is None
