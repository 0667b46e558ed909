"""The edge paper's equations 9 to 23, against published figures and pymcdm."""

import json

import numpy as np
import pymcdm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from gapfarm_mcdm import classic, order
from tests.commands import gapfarm

pytestmark = pytest.mark.filterwarnings("ignore:::pymcdm")


def test_the_46_model_matrix_gives_the_expected_figures(shared):
    expected = json.loads((shared / "ranking" / "matrix46_expected.json").read_text())
    found = gapfarm("rank", "--matrix", shared / "ranking" / "matrix46.csv", "--json").json
    for part in ("weights", "scores", "ranks"):
        for key, figures in expected[part].items():
            assert found[part][key] == pytest.approx(figures, abs=1e-9)
    assert found["spearman"] == pytest.approx(expected["spearman"])
    assert found["winners"] == expected["winners"] and found["recommended"] == "Informer"
    assert {plane: found["pareto"][plane] for plane in expected["pareto"]} == expected["pareto"]
    by_alpha = {each["alpha"]: each for each in expected["alpha_sensitivity"]}
    for each in found["alpha_sensitivity"]:
        wanted = by_alpha[each["alpha"]][each["method"]]
        assert (each["winners"], each["spearman"]) == (
            wanted["winners"],
            pytest.approx(wanted["spearman_vs_base"]),
        )
    assert any(
        each["removed"] == "CSDI" and each["method"] == "topsis" for each in found["reversals"]
    )


def test_the_published_worked_examples(shared):
    cases = json.loads((shared / "ranking" / "published_cases.json").read_text())["cases"]
    cases = [case for case in cases if "reference_point" not in case]
    assert len(cases) == 9
    for case in cases:
        values, benefit = np.array(case["matrix"]), np.array(case["types"]) > 0
        given_weights, bounds = np.array(case["weights"]), np.array(case["bounds"])
        merit = classic.normalise(values, benefit)
        match case["method"], case["normalisation"]:
            case "marcos", _:
                found = classic.marcos(values, benefit, given_weights)
            case "spotis", _:
                found = classic.spotis(values, benefit, bounds, given_weights)
            case "topsis", "vector":
                found = classic.topsis(values / np.linalg.norm(values, axis=0), given_weights)
            case "topsis", _:
                found = classic.topsis(merit, given_weights)
            case "critic", _:
                found = classic.critic(merit)
            case _:
                found = classic.entropy(values)
        assert found == pytest.approx(case["expected"], abs=case["tolerance"]), case["id"]


@given(st.integers(0, 9999), st.integers(4, 30), st.integers(2, 6))
def test_weights_and_scores_are_pymcdms(seed, models, criteria):
    generator = np.random.default_rng(seed)
    values, benefit = generator.lognormal(size=(models, criteria)), generator.random(criteria) < 0.3
    merit, types = classic.normalise(values, benefit), np.where(benefit, 1, -1)
    assert classic.entropy(merit) == pytest.approx(pymcdm.weights.entropy_weights(merit + 1e-300))
    assert classic.critic(merit) == pytest.approx(pymcdm.weights.critic_weights(merit))

    blend = classic.blend(classic.entropy(merit), classic.critic(merit), 0.5)
    bounds = np.column_stack([values.min(axis=0), values.max(axis=0)])
    for ours, theirs in (
        (classic.topsis(merit, blend), pymcdm.methods.TOPSIS()),
        (classic.marcos(values, benefit, blend), pymcdm.methods.MARCOS()),
        (classic.spotis(values, benefit, bounds, blend), pymcdm.methods.SPOTIS(bounds)),
    ):
        assert ours == pytest.approx(theirs(values, blend, types, validation=False))


@given(st.integers(0, 9999))
def test_spearman_allows_for_ties(seed):
    first, second = np.random.default_rng(seed).integers(5, size=(2, 20)).astype(float)
    assert order.spearman(first, second) == pytest.approx(spearmanr(first, second)[0])


def test_a_constant_criterion_weighs_nothing():
    merit = classic.normalise(np.array([[1.0, 5, 3], [2, 5, 1], [4, 5, 2]]), np.zeros(3, bool))
    assert classic.entropy(merit)[1] == classic.critic(merit)[1] == 0
