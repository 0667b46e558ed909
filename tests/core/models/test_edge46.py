"""The promises of the model interface, kept by each of the 46. One short fit serves many tests."""

import inspect
import json
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from gapfarm.models import catalogue
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Inputs, Model
from tests.core.models.records import SETUP, record, small

pytestmark = pytest.mark.filterwarnings("ignore")  # PyPOTS's use of torch draws many

NAMES = catalogue.groups()["edge46"]


def with_a_long_gap():
    """Three training windows, so that the last batch holds one. The first has no v1 at all."""
    inputs = record(rows=40)
    inputs.values[:26, 1] = np.nan
    return inputs


@dataclass
class Run:
    entry: Entry
    params: dict
    inputs: Inputs
    model: Model
    filled: np.ndarray


@pytest.fixture(scope="module", params=NAMES)
def run(request):
    entry, inputs = catalogue.entry(request.param), with_a_long_gap()
    params = small(entry)
    model = entry.build(params, SETUP)
    model.fit(inputs)
    return Run(entry, params, inputs, model, model.impute(inputs).values)


def assert_same(actual, expected):
    # Koopa's least-squares solver repeats to 1e-7 only.
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_every_gap_is_filled_with_a_finite_number(run):
    assert run.filled.shape == run.inputs.values.shape
    assert np.isfinite(run.filled).all()


def test_observed_cells_and_the_inputs_are_unchanged(run):
    given = with_a_long_gap().values
    observed = ~np.isnan(given)
    np.testing.assert_array_equal(run.filled[observed], given[observed])
    np.testing.assert_array_equal(run.inputs.values, given)


def test_the_seed_decides_the_output_whatever_ran_before(run, tmp_path, monkeypatch, capfd):
    import torch

    def disturb():
        random.random(), np.random.random(), torch.rand(1)

    monkeypatch.chdir(tmp_path)
    again = run.entry.build(run.params, SETUP)
    disturb()
    again.fit(run.inputs)
    disturb()
    assert_same(again.impute(run.inputs).values, run.filled)
    assert_same(again.impute(run.inputs).values, run.filled)
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())


def test_a_reloaded_model_repeats_the_original_on_old_and_new_data(run, tmp_path):
    saved = run.model.save(tmp_path)
    assert saved == ("networks" in run.entry.groups) == any(tmp_path.iterdir())
    new = record(rows=40, seed=1)
    if saved:
        copy = run.entry.build({}, replace(SETUP, seed=7, window_s=3 * SETUP.window_s))
        copy.load(tmp_path)
        assert copy.n_parameters == run.model.n_parameters > 0
    else:
        copy = run.entry.build(run.params, SETUP)
        copy.fit(new)
    assert_same(copy.impute(new).values, run.model.impute(new).values)
    assert_same(copy.impute(run.inputs).values, run.filled)


@pytest.mark.parametrize("name", catalogue.groups()["networks"])
def test_a_network_takes_one_variable_and_an_awkward_window(name):
    entry, inputs = catalogue.entry(name), record(rows=11, n_variables=1)
    model = entry.build(small(entry), replace(SETUP, window_s=9 * inputs.step_s))
    model.fit(inputs)
    assert np.isfinite(model.impute(inputs).values).all()


@pytest.mark.parametrize("name", NAMES)
def test_pypots_takes_every_parameter_that_the_catalogue_accepts(name):
    from gapfarm.models.pypots.library import imputer_class

    taken = inspect.signature(imputer_class(name)).parameters
    assert catalogue.entry(name).accepts - set(taken) <= {
        "learning_rate",
        "batch_loader",
        "gap_training",
    }


def test_constructors_get_the_compact_configuration_at_96_steps_and_8_columns(shared, monkeypatch):
    from gapfarm.models.pypots.library import imputer_class

    class Constructed(Exception):
        pass

    def report(self, **arguments):
        raise Constructed(arguments)

    expected = json.loads((shared / "reference" / "compact_config.json").read_text())
    inputs = record(rows=200, step_s=900, n_variables=4)
    actual = {}
    for name in NAMES:
        monkeypatch.setattr(imputer_class(name), "__init__", report)
        with pytest.raises(Constructed) as caught:
            catalogue.entry(name).build({}, SETUP).fit(inputs)
        actual[name] = caught.value.args[0]
        if name in catalogue.groups()["networks"]:
            assert (actual[name].pop("epochs"), actual[name].pop("device")) == (50, "cpu")
    assert actual == expected
