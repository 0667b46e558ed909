import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.errors import InputError
from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.mask import Mask, prefilled
from gapfarm.gaps.scenario import Blocks, Faults, History, Outages, RandomCells, Tail
from gapfarm_orchestrator.sweeps.presets import preset
from tests.series import noise, runs, series_of

EDGE46 = Blocks(**preset("edge46").blocks)
YEAR = 8760
seeds = st.integers(0, 10_000)
rates = st.sampled_from([0.01, 0.03, 0.05, 0.1, 0.2])


def test_the_edge_papers_table_8():
    mask = draw_mask(EDGE46, noise(6251, step_s=900), seed=42)
    assert mask.scored.sum(axis=0).tolist() == [786, 777, 769, 796]


@given(st.integers(8 * 96, 40_000), seeds)
def test_every_variable_gets_one_block_at_any_length(rows, seed):
    for column in draw_mask(EDGE46, noise(rows, step_s=900), seed).scored.T:
        assert (runs(column) > 20).sum() == 1 and runs(column).max() >= 672


@given(seeds)
def test_a_block_avoids_the_records_own_long_gaps(seed):
    series = noise(1000)
    series.values[100:700, 0] = np.nan
    assert draw_mask(EDGE46, series, seed).scored[:, 0].sum() >= 0.8 * 168


@pytest.mark.parametrize(
    "scenario", [Blocks(), RandomCells(), Faults()], ids=lambda each: each.pattern
)
def test_by_default_the_wind_components_go_missing_together(scenario):
    scored = draw_mask(scenario, noise(2000), 1).scored
    assert (scored[:, 2] == scored[:, 3]).all() and (scored[:, 0] != scored[:, 2]).any()


@pytest.mark.parametrize("pattern", [RandomCells, Outages, Faults, History])
@given(rate=rates, seed=seeds)
def test_each_pattern_hides_observed_cells_only_at_its_stated_rate(pattern, rate, seed):
    series = noise(YEAR // (1 if pattern is Outages else 4), missing=0.03)
    series.values[500:800] = np.nan
    observed, scored = (
        np.isfinite(series.values),
        draw_mask(pattern(rate=rate), series, seed).scored,
    )
    assert not (scored & ~observed).any()
    assert scored.sum() / observed.sum() == pytest.approx(rate, rel=0.05)


@given(rates, seeds)
def test_outages_take_every_variable_for_two_to_five_days(rate, seed):
    scored = draw_mask(Outages(rate=rate), noise(YEAR), seed).scored
    assert (scored == scored[:, :1]).all()
    assert runs(scored[:, 0]).min() >= 48 and runs(scored[:, 0]).max() <= 120


def test_faults_mix_single_hours_and_spans_under_a_day_in_some_or_all_variables():
    scored = draw_mask(Faults(rate=0.05, wind_together=False), noise(YEAR), 0).scored
    lengths = runs(scored[:, 0])
    assert lengths.min() == 1 and 12 < lengths.max() < 24
    assert set(scored.sum(axis=1)) == {0, 1, 2, 3, 4}


def test_history_copies_the_whole_records_gaps_into_a_complete_span():
    whole = noise(3000)
    whole.values[:40, 3] = np.nan  # installed late, which is no gap
    whole.values[100:107, 0] = whole.values[200:230, 1] = np.nan
    scored = draw_mask(History(), whole.rows(1000, 3000), 0, history=whole).scored
    assert np.median(runs(scored[:, 0])) == 7 and np.median(runs(scored[:, 1])) == 30
    assert not scored[:, 2:].any()


@given(seeds)
def test_a_validation_mask_scores_no_test_cell_and_keeps_them_hidden(seed):
    series = noise(21 * 24, missing=0.02)
    test = draw_mask(EDGE46, series, seed)
    validation = draw_mask(
        EDGE46.model_copy(update={"block": 4 * 86_400}), series, seed + 1, [test]
    )
    assert not (validation.scored & test.scored).any()
    assert validation.hidden[test.scored].all()
    assert validation.scored.sum(axis=0).min() > 0.85 * 96


def test_a_record_too_short_for_one_outage_is_refused():
    with pytest.raises(InputError, match="1% of it is 10 h, and an outage lasts at least 2 d"):
        Outages(rate="1%").check_room(noise(1000))


def test_prefilling_bridges_own_short_gaps_but_none_that_touches_a_hidden_cell():
    nan = np.nan
    visible = series_of(np.array([[nan, 1, nan, 3, nan, nan, 6, nan, nan, nan, 10]]).T)
    hidden = (np.arange(11) == 5)[:, None]
    expected = [nan, 1, 2, 3, nan, nan, 6, nan, nan, nan, 10]
    np.testing.assert_array_equal(prefilled(visible, 7200, hidden).values[:, 0], expected)


@given(seeds)
def test_nothing_follows_a_tail_here_or_next_door_even_while_tuning(seed):
    series = noise(1000)
    mask = Mask.from_bytes(draw_mask(Tail(), series, seed).to_bytes())
    rows = np.flatnonzero(mask.scored.any(axis=1))
    assert np.diff(rows).tolist() == [1] * 47 and rows[-1] >= 749
    tuning = draw_mask(Faults(), series, seed, avoid=[mask])
    assert tuning.scored.any() and not (tuning.scored & mask.hidden).any()
    for each in (mask, tuning):
        assert np.isnan(each.hide(series).values[rows[-1] + 1 :]).all()
        assert np.isnan(each.hide_later(series).values[rows[-1] + 1 :]).all()
        assert np.isfinite(each.hide_later(series).values[: rows[-1] + 1]).all()


def test_two_repeats_of_a_tail_take_each_sensor_once():
    first, second = (draw_mask(Tail(), noise(1000), seed).scored.sum(axis=0) for seed in (42, 43))
    assert first.tolist() == [48, 0, 48, 48] and second.tolist() == [0, 48, 0, 0]
    assert draw_mask(Tail(every_sensor=True, length="6h"), noise(1000), 1).scored.sum() == 6 * 4
    with pytest.raises(InputError, match=r"last 25%.*too short"):
        Tail().check_room(noise(80))
