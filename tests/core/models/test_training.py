"""Training on gaps, and one fit that serves several counts of epochs."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from gapfarm.models import catalogue
from gapfarm.models.pypots.library import imputer_class
from tests.core.models.records import SETUP, record, small

pytestmark = pytest.mark.filterwarnings("ignore")  # PyPOTS's use of torch draws many


def fitted(name, inputs, setup=SETUP, **params):
    entry = catalogue.entry(name)
    model = entry.build(small(entry) | {"batch_size": 8} | params, setup)
    model.fit(inputs)
    return model


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("FITS", {"learning_rate": 1.0}),  # Its loss also rises, so an earlier epoch is kept.
        ("Informer", {"gap_training": 0.3}),  # It draws at random as it imputes.
        ("USGAN", {}),  # It has a training loop of its own.
    ],
)
def test_a_checkpoint_fills_bit_for_bit_as_a_shorter_fit_does(name, params):
    inputs = record()
    model = fitted(name, inputs, replace(SETUP, checkpoints=(1, 2)), epochs=3, **params)
    found = model.impute_earlier(inputs) | {3: model.impute(inputs).values}
    for epochs in (1, 2, 3):
        alone = fitted(name, inputs, epochs=epochs, **params).impute(inputs).values
        np.testing.assert_array_equal(found[epochs], alone)


@pytest.mark.parametrize("by_batch", [True, False])
def test_gap_training_hides_whole_sensors_at_its_rate_and_asks_for_them(monkeypatch, by_batch):
    network, batches = imputer_class("FITS"), []
    assemble = network._assemble_input_for_training
    monkeypatch.setattr(
        network,
        "_assemble_input_for_training",
        lambda self, batch: batches.append(batch) or assemble(self, batch),
    )
    inputs = replace(record(2400, n_variables=3), variables=("wind_sin", "air_temp", "wind_cos"))
    fitted("FITS", inputs, gap_training=0.3, batch_size=64, batch_loader=by_batch)
    _, values, shown, truth, asked = (np.concatenate(part) for part in zip(*batches, strict=True))

    absent = ~shown.any(axis=1)
    assert absent.mean(axis=0) == pytest.approx([0.3] * 3 + [0] * 4, abs=0.06)
    assert (absent[:, 0] == absent[:, 2]).all() and (absent[:, 0] != absent[:, 1]).any()
    assert not values[shown == 0].any()
    np.testing.assert_array_equal((shown + asked)[..., :3], truth[..., :3] != 0)


def test_gap_training_is_offered_where_pypots_trains_on_hidden_cells():
    for name in catalogue.groups()["networks"]:
        module, entry = sys.modules[imputer_class(name).__module__], catalogue.entry(name)
        assert ("gap_training" in entry.accepts) == hasattr(module, "DatasetForSAITS"), name
        assert "gap_training" not in entry.params
    assert "from 0 to below 1" in catalogue.entry("DLinear").invalid({"gap_training": 30})
