import json

import pytest

from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.models.parameters import points
from tests.core.models.records import SETUP

EDGE46 = [catalogue.entry(name) for name in catalogue.groups()["edge46"]]


def test_the_46_are_4_naive_models_trmf_and_41_networks():
    assert len(EDGE46) == 46
    naive = [entry.name for entry in EDGE46 if "naive" in entry.groups]
    assert naive == ["Mean", "Median", "Lerp", "LOCF"]
    assert sum("networks" in entry.groups for entry in EDGE46) == 41
    assert sum(entry.search_space_size > 0 for entry in EDGE46) == 42


def test_all_holds_every_model_but_chronos_and_no_group_is_named_like_one():
    assert catalogue.groups()["all"] == [
        each for each in catalogue.entries() if each != "Chronos-2"
    ]
    assert not catalogue.groups().keys() & catalogue.entries().keys()


def test_an_unknown_model_gets_the_nearest_name():
    with pytest.raises(InputError, match='no model "SAIT"; did you mean "SAITS"'):
        catalogue.entry("SAIT")


@pytest.mark.parametrize(
    ("name", "size"),
    [("TRMF", 9), ("DLinear", 36), ("TiDE", 2916)]
    + [(name, 8748) for name in ("SAITS", "Transformer", "iTransformer")],
)
def test_search_spaces_have_the_published_sizes(name, size):
    assert catalogue.entry(name).search_space_size == size


def test_a_space_is_half_once_and_twice_the_capacity_with_the_training_grid():
    assert catalogue.entry("DLinear").space == {
        "d_model": (32, 64, 128),
        "epochs": (20, 35, 50, 80),
        "batch_size": (16, 32, 64),
    }


@pytest.mark.parametrize("entry", catalogue.entries().values(), ids=lambda entry: entry.name)
def test_the_compact_configuration_is_valid_json_and_inside_the_space(entry):
    assert json.loads(json.dumps(dict(entry.params))) == entry.params
    assert entry.invalid({}) is None
    assert entry.invalid(entry.warm_up_params({})) is None
    assert all(entry.params[name] in values for name, values in entry.space.items())


@pytest.mark.parametrize("name", ["SAITS", "Transformer", "iTransformer", "PatchTST"])
def test_no_two_valid_points_are_one_network_once_pypots_has_rewritten_the_width(name):
    entry = catalogue.entry(name)
    shapes = points({key: entry.space[key] for key in ("d_model", "n_heads", "d_k")})
    valid = [shape for shape in shapes if not entry.invalid(shape)]
    assert len(valid) == len({(shape["n_heads"], shape["d_k"]) for shape in valid}) == 7
    assert all(shape["d_model"] == shape["n_heads"] * shape["d_k"] for shape in valid)


@pytest.mark.parametrize(
    ("name", "params", "reason"),
    [
        ("DLinear", {"d_modle": 8}, 'no parameter "d_modle"; did you mean "d_model"'),
        ("DLinear", {"epochs": 0}, "epochs must be a whole number, 1 or more, not 0"),
        ("DLinear", {"d_model": "64"}, "d_model must be a whole number"),
        ("DLinear", {"epochs": True}, "epochs must be a whole number"),
        ("DLinear", {"learning_rate": 0}, "learning_rate must be a number above 0"),
        ("DLinear", {"moving_avg_window_size": 24}, "moving_avg_window_size must be odd"),
        ("TCN", {"dropout": 1}, "dropout must be a number from 0 to below 1"),
        ("SAITS", {"d_model": 128}, "d_model = 128 must equal n_heads × d_k = 64"),
        ("HELIX", {"n_heads": 3}, "n_heads = 3 does not divide d_model = 64"),
        ("FEDformer", {"n_heads": 4}, "n_heads must be 8"),
        ("ETSformer", {"n_encoder_layers": 1}, "must equal n_decoder_layers"),
        ("MICN", {"conv_kernel": [3]}, "must be even"),
        ("MICN", {"conv_kernel": 4}, "must be a list"),
        ("LOCF", {"first_step_imputation": "nan"}, "must be backward or"),
        ("Mean", {"epochs": 2}, 'no parameter "epochs"'),
    ],
)
def test_parameters_that_cannot_work_are_refused_with_the_reason(name, params, reason):
    entry = catalogue.entry(name)
    assert reason in entry.invalid(params)
    with pytest.raises(InputError, match=f"^{name}: "):
        entry.build(params, SETUP)


def test_warming_up_keeps_the_architecture_and_cuts_the_training():
    warm = catalogue.entry("DLinear").warm_up_params({"d_model": 128, "epochs": 80})
    assert warm == {"d_model": 128, "epochs": 1, "batch_size": 32, "batch_loader": True}
