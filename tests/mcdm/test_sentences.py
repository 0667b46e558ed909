"""What a ranking says in words must be true of its figures."""

import pytest

from gapfarm_orchestrator.api.ranking import rank_sweep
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
