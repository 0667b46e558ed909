import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm_mcdm.decision import rank_matrix
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from tests.commands import gapfarm, refusal

# Few distinct values, so that exact ties are common.
offers = st.tuples(
    st.integers(8, 20).map(lambda n: n / 20),
    st.sampled_from([0.001, 0.5, 1, 3, 10, 30, 100, 1000]),
    st.sampled_from([100, 500, 900]),
)
fields = st.dictionaries(st.text("ABCDEFG", min_size=1, max_size=2), offers, min_size=2, max_size=8)


def pick(field, **preferences):
    matrix = Matrix(
        tuple(field), ("mae", "time_s", "ram_mb"), np.array(list(field.values()), float)
    )
    return rank_matrix(matrix, Preferences(**preferences)).recommendation


@given(fields, st.sampled_from([0, 0.1, 1]), st.sampled_from([{}, {"ram": 600}]))
def test_adding_or_removing_a_loser_never_changes_the_recommendation(field, price, budgets):
    def winner(among):
        found = pick(among, price=price, budgets=budgets)
        return found and found.model

    whole = winner(field)
    for loser in field.keys() - {whole}:
        assert winner({name: field[name] for name in reversed(field) if name != loser}) == whole


@given(fields)
def test_the_pick_holds_just_inside_its_range_of_prices_and_not_outside(field):
    found = pick(field)
    low, high = found.holds.low, min(found.holds.high or 9, 9)
    if high - low > 1e-4:
        assert {pick(field, price=p).model for p in (low + 1e-5, high - 1e-5)} == {found.model}
    if low > 1e-4:
        assert pick(field, price=low - 1e-5).model != found.model
    if high < 9:
        assert pick(field, price=high + 1e-5).model != found.model


CLEAN = "model,mae,time_s,ram_mb\nMean,0.8,0.01,500\nTiDE,0.55,7.5,1550.5\nTKAN,0.5,330,700\n"


@pytest.fixture
def rank(tmp_path):
    def rank(text, *options, run=gapfarm):
        (tmp_path / "matrix.csv").write_text(text, encoding="utf-8")
        return run("rank", "--matrix", tmp_path / "matrix.csv", *options)

    return rank


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ","),
        "Results\n\n" + CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n"),
        CLEAN.replace("model,mae,time_s,ram_mb", "Model, MAE, Time (s), RAM (MB)").replace(
            "1550.5", '"1,550.5"'
        ),
    ],
)
def test_a_matrix_as_people_save_it_ranks_as_the_clean_one(rank, text):
    clean, saved = (rank(each, "--json").json for each in (CLEAN, text))
    assert saved["scores"] == clean["scores"] and saved["recommended"] == "TiDE"


def test_a_hole_in_a_matrix_is_refused_by_name(rank):
    message = rank(CLEAN.replace("7.5", ""), run=refusal)
    assert "TiDE" in message and "time_s" in message


@pytest.mark.parametrize("row", ["Broken,,,", "Broken,failed,failed,failed"])
@pytest.mark.parametrize("before", ["Mean", "TKAN"])
def test_a_model_without_numbers_is_never_left_out_in_silence(rank, row, before):
    assert "Broken" in rank(CLEAN.replace(before, f"{row}\n{before}"), run=refusal)


def test_numbers_that_look_like_years_or_thousands_are_not_guessed_at(rank):
    years = "model,mae,time_s,ram_mb\nA,0.1,1,500\nB,0.2,1,1950\nC,0.3,1,2010\n"
    assert rank(years, "--json").json["recommended"] == "A"
    assert "1.234 or 1234" in rank("model;mae;time_s\nA;1;1.234\nB;2;30\n", run=refusal)


def test_a_known_criterion_that_cannot_be_read_is_never_left_out(rank):
    assert '"1 s", not a number' in rank("model,mae,time_s\nA,1,1 s\nB,2,2 s", run=refusal)


def test_budgets_come_first_and_when_nothing_fits_the_nearest_misses_are_named(rank):
    assert rank(CLEAN, "--max-ram", 1000, "--json").json["recommended"] == "TKAN"
    said = rank(CLEAN, "--max-ram", 400).out
    assert said.index("ram_mb is 500 MB (limit 400 MB)") < said.index("ram_mb is 700 MB")


def test_own_weights_bounds_and_a_log_scale_reach_the_papers_methods(rank):
    options = "--weights", "mae=3,time_s=1", "--bounds", "mae=0:1,time_s=0:1000", "--json"
    assert rank(CLEAN, *options).json["scores"]["spotis"]["TKAN"] == pytest.approx(
        0.75 * 0.5 + 0.25 * 0.33
    )
    assert (
        rank(CLEAN, "--log-scale", "--json").json["scores"] != rank(CLEAN, "--json").json["scores"]
    )
