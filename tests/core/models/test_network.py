from dataclasses import replace

import numpy as np
import pytest
import torch

from gapfarm.arrays import pack
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.models.pypots.library import Adam, imputer_class
from gapfarm.models.pypots.training import FitCutShort
from tests.core.models.records import SETUP, record, small

pytestmark = pytest.mark.filterwarnings("ignore")  # PyPOTS's use of torch draws many


def build(name="DLinear", setup=SETUP, **params):
    entry = catalogue.entry(name)
    return entry.build({**small(entry), **params}, setup)


def fill(model, inputs):
    model.fit(inputs)
    return model.impute(inputs).values


def fail_in_epoch(monkeypatch, name, epoch, error):
    """With one batch an epoch, raise `error` from inside PyPOTS's training loop."""
    assemble, calls = imputer_class(name)._assemble_input_for_training, []

    def failing(self, data):
        calls.append(data)
        if len(calls) == epoch:
            raise error
        return assemble(self, data)

    monkeypatch.setattr(imputer_class(name), "_assemble_input_for_training", failing)


@pytest.mark.parametrize("name", ["DLinear", "USGAN"])  # US-GAN has its own copy of the loop
@pytest.mark.parametrize("epoch", [1, 3])
@pytest.mark.parametrize("error", [MemoryError(), torch.cuda.OutOfMemoryError("out of memory")])
def test_a_fit_cut_short_raises_from_its_real_cause(monkeypatch, name, epoch, error):
    fail_in_epoch(monkeypatch, name, epoch, error)
    model = build(name, epochs=3)
    with pytest.raises(FitCutShort, match=f"epoch {epoch} of 3: {type(error).__name__}") as caught:
        model.fit(record(rows=24))
    assert caught.value.__cause__ is error
    with pytest.raises(RuntimeError, match="neither fitted nor loaded"):
        model.impute(record(rows=24))


@pytest.mark.parametrize("epoch", [1, 2])
def test_ctrl_c_is_not_swallowed(monkeypatch, epoch):
    fail_in_epoch(monkeypatch, "DLinear", epoch, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        build(epochs=2).fit(record(rows=24))


@pytest.mark.parametrize("name", ["DLinear", "CSDI"])  # CSDI's loss does not check for NaN
def test_weights_that_turn_to_nan_fail_the_fit(monkeypatch, name):
    step = Adam.step

    def diverge(self):
        step(self)
        for weights in self.torch_optimizer.param_groups[0]["params"]:
            weights.data.fill_(np.nan)

    monkeypatch.setattr(Adam, "step", diverge)
    with pytest.raises(FitCutShort, match="epoch 2 of 3"):
        build(name, epochs=3).fit(record(rows=24))


def test_a_stray_enable_hpo_does_not_end_training(monkeypatch):
    expected = fill(build(epochs=3), record())
    monkeypatch.setenv("ENABLE_HPO", "1")
    np.testing.assert_array_equal(fill(build(epochs=3), record()), expected)


def test_training_learns_to_beat_the_mean():
    inputs = record(rows=480)
    truth = inputs.values[200:212, 0].copy()
    inputs.values[200:212, 0] = np.nan
    filled = fill(build("TCN", epochs=10, batch_size=8), inputs)[200:212, 0]
    assert np.nanmean(np.abs(filled - truth)) < 0.5 * np.nanmean(np.abs(truth))


@pytest.mark.parametrize("name", ["DLinear", "USGAN"])
def test_learning_rate_reaches_the_optimiser(name):
    inputs = record(rows=24)
    default = fill(build(name), inputs)
    np.testing.assert_array_equal(fill(build(name, learning_rate=0.001), inputs), default)
    assert not np.allclose(fill(build(name, learning_rate=0.05), inputs), default)


@pytest.mark.parametrize("change", [{"seed": 1}, {"stride_s": DAY_S}, {"window_s": DAY_S // 2}])
def test_seed_stride_and_window_each_reach_the_network(change):
    other = fill(build(setup=replace(SETUP, **change)), record())
    assert not np.allclose(other, fill(build(), record()))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_network_never_falls_back_from_the_device_that_it_was_given():
    with pytest.raises(AssertionError, match="CUDA is not available"):
        build(setup=replace(SETUP, device="cuda")).fit(record())


def test_csai_hides_no_observed_cell_while_imputing(monkeypatch):
    model, inputs, seen = build("CSAI"), record(rows=24), []
    model.fit(inputs)
    assemble = imputer_class("CSAI")._assemble_input_for_testing

    def watching(self, data):
        seen.append(assemble(self, data))
        return seen[-1]

    monkeypatch.setattr(imputer_class("CSAI"), "_assemble_input_for_testing", watching)
    model.impute(inputs)
    np.testing.assert_array_equal(seen[0]["forward"]["missing_mask"][0], ~np.isnan(inputs.features))


def test_fedformer_keeps_its_randomly_drawn_frequencies_when_reloaded(tmp_path):
    inputs = record(rows=96, step_s=900)  # below 66 steps it takes them all
    model = build("FEDformer")
    expected = fill(model, inputs)
    model.save(tmp_path)
    copy = build("FEDformer", replace(SETUP, seed=7))
    copy.load(tmp_path)
    np.testing.assert_array_equal(copy.impute(inputs).values, expected)


def test_neighbours_are_seen_and_not_returned():
    def with_neighbour(seed):
        neighbour = record(n_variables=1, seed=seed).values
        return replace(record(), neighbours=neighbour, neighbour_variables=("v0",))

    one, other = fill(build(), with_neighbour(1)), fill(build(), with_neighbour(2))
    assert one.shape == (60, 2)
    assert not np.allclose(one, other)


def test_a_record_shorter_than_a_window_is_filled():
    assert np.isfinite(fill(build(), record(rows=5))).all()


def test_a_daily_record_asks_for_a_longer_window():
    daily = record(step_s=DAY_S)
    with pytest.raises(InputError, match="use a window longer than 1 d"):
        build().fit(daily)
    assert np.isfinite(fill(build(setup=replace(SETUP, window_s=14 * DAY_S)), daily)).all()


@pytest.mark.parametrize("change", [{"step_s": 900}, {"variables": ("v1", "v0")}])
def test_data_of_another_step_or_other_columns_is_refused(change):
    model = build()
    model.fit(record())
    with pytest.raises(InputError, match="fitted on v0, v1 every 3600 s, not on"):
        model.impute(replace(record(), **change))


def test_saving_again_replaces_the_earlier_weights(tmp_path):
    model, copy = build(), build()
    for seed in (0, 1):
        expected = fill(model, record(seed=seed))
        model.save(tmp_path)
    copy.load(tmp_path)
    np.testing.assert_array_equal(copy.impute(record(seed=1)).values, expected)


def test_another_models_folder_or_one_without_weights_does_not_load(tmp_path):
    model = build()
    model.fit(record())
    model.save(tmp_path)
    with pytest.raises(InputError, match="holds a saved DLinear, not TiDE"):
        build("TiDE").load(tmp_path)
    (tmp_path / "weights.npz").write_bytes(pack())
    with pytest.raises(RuntimeError, match="Missing key"):
        build().load(tmp_path)
