"""A bundle comes from someone else. It may read no other file, and ask for no gigabytes."""

import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import gapfarm
from gapfarm.arrays import pack
from gapfarm.errors import InputError

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def fill_with(tmp_path, monkeypatch):
    """Fills from a stored bundle, after `change` has had its members and its description."""
    monkeypatch.chdir(tmp_path)

    def fill_with(sample, change):
        with zipfile.ZipFile(STORED / sample) as bundle:
            members = {name: bundle.read(name) for name in bundle.namelist()}
        about = json.loads(members.pop("bundle.json"))
        change(members, about)
        about["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
        with zipfile.ZipFile("changed.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
            for name, data in (members | {"bundle.json": json.dumps(about)}).items():
                bundle.writestr(name, data)
        return gapfarm.fill((STORED / sample).with_name("record.csv"), bundle="changed.zip")

    return fill_with


def in_the_graph(change):
    def changed(members, _):
        model = onnx.load_from_string(members["model.onnx"])
        change(model)
        members["model.onnx"] = model.SerializeToString()

    return changed


def test_a_graph_that_names_another_file_is_refused(fill_with):
    def move_weights_out(model):
        weights = max(model.graph.initializer, key=lambda each: len(each.raw_data))
        Path("private").write_bytes(weights.raw_data)
        onnx.external_data_helper.set_external_data(weights, "private")
        weights.ClearField("raw_data")

    assert fill_with("bundle-2/Informer.zip", in_the_graph(lambda _: None)).air_temp.notna().all()
    with pytest.raises(InputError, match="refers to another file"):
        fill_with("bundle-2/Informer.zip", in_the_graph(move_weights_out))


@pytest.mark.parametrize("text", [None, "", "{}", "[]", '{"blueprint": {}, "feeding": 1}'])
def test_a_graph_without_its_metadata_is_damaged(fill_with, text):
    def describe(model):
        onnx.helper.set_model_props(model, {} if text is None else {"gapfarm": text})

    with pytest.raises(InputError, match="damaged"):
        fill_with("bundle-2/Informer.zip", in_the_graph(describe))


@pytest.mark.parametrize("number", ["draws", "at_once", "n_steps", "window_steps"])
def test_a_graph_that_asks_for_huge_inputs_is_refused(fill_with, number):
    def enlarge(model):
        [entry] = model.metadata_props
        about = json.loads(entry.value)
        for part in (about["feeding"], about["blueprint"], about["blueprint"]["arguments"]):
            part.update({number: 10**9} if number in part else {})
        entry.value = json.dumps(about)

    with pytest.raises(InputError, match="impossible size"):
        fill_with("bundle-2/Informer.zip", in_the_graph(enlarge))


def test_a_model_that_is_fitted_again_may_not_draw_for_ever(fill_with):
    with pytest.raises(InputError, match="imputations must be 10,000 or less"):
        fill_with(
            "bundle-1/EMB.zip", lambda _, about: about["choice"]["params"].update(imputations=10**9)
        )


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_zeros_are_found_however_deeply_they_are_packed(fill_with, depth, monkeypatch):
    monkeypatch.setattr("gapfarm.data.limits.ALWAYS_UNPACKED_BYTES", 2**20)
    data = bytes(2**23)
    for _ in range(depth):
        data = pack(np.frombuffer(data, np.uint8))
    with pytest.raises(InputError, match="the limit for a bundle of this size"):
        fill_with(
            "bundle-1/StationFill.zip", lambda members, _: members.update({"model.npz": data})
        )
