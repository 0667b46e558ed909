"""Bundles that fill without torch."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gapfarm
from gapfarm.models import catalogue
from gapfarm.models.interface import Inputs, Setup
from gapfarm.models.pypots import exporting, graph
from gapfarm.models.pypots.exporting import export_graph
from gapfarm.models.pypots.library import torch
from gapfarm.models.pypots.windows import Blueprint
from gapfarm.models.saving import NoGraph
from tests import commands
from tests.commands import weather

NETWORKS = ("Informer", "FITS", "GRUD")
"""One that samples, one with complex weights, and one that is fed more than its windows."""
BRIEF = {"params": {"epochs": 1, "batch_size": 4}, "window": "12h"}
ON_A_BOARD = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "pypots", "pygrinder", "onnx"]))  # None stops an import.
from gapfarm_orchestrator.cli.app import main
codes = []
for arguments in json.loads(sys.argv[1]):
    sys.argv = ["gapfarm", "fill", "new.csv", *arguments]
    try:
        main()
    except SystemExit as ending:
        codes.append(ending.code)
print(json.dumps([codes, [name for name, module in sys.modules.items() if module]]))
"""


def with_gaps(frame):
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    frame.iloc[30:50, 0] = np.nan
    return frame


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Bundles, and a record of 23 windows and a part that none of them has seen."""
    folder = tmp_path_factory.mktemp("bundles")
    with_gaps(weather(12, seed=1, front=1))[:-5].to_csv(folder / "new.csv")
    for name in NETWORKS:
        gapfarm.export(weather(3), folder / f"{name}.zip", name, **BRIEF)
        gapfarm.export(weather(3), folder / f"{name}-torch.zip", name, onnx=False, **BRIEF)
    for name in ("StationFill", "LOCF"):
        gapfarm.export(weather(3), folder / f"{name}.zip", name)
    return folder


@pytest.fixture(scope="module")
def board(folder):
    """The exit codes, modules and messages of fills in a process that can import no torch."""
    bundles = [*NETWORKS, "StationFill", "LOCF", "FITS-torch"]
    fills = [["--bundle", f"{name}.zip", "-o", f"{name}.csv"] for name in bundles]
    fills.append(["--model", "Lerp", "--time-zone", "Europe/Berlin", "-o", "Lerp.csv"])
    command = [sys.executable, "-c", ON_A_BOARD, json.dumps(fills)]
    (home := folder / "home").mkdir()
    env = {"HOME": str(home)}
    done = subprocess.run(command, cwd=folder, env=env, text=True, capture_output=True, check=True)
    codes, modules = json.loads(done.stdout.splitlines()[-1])
    return dict(zip([*bundles, "Lerp"], codes, strict=True)), set(modules), done.stderr


@pytest.mark.parametrize("name", NETWORKS)
def test_without_torch_a_graph_fills_another_record_as_torch_does(name, folder, board):
    assert (
        board[0][name] == 0 and "model.onnx" in zipfile.ZipFile(folder / f"{name}.zip").namelist()
    )
    expected = gapfarm.fill(folder / "new.csv", bundle=folder / f"{name}-torch.zip")
    found = pd.read_csv(folder / f"{name}.csv")
    for variable, last_digit in (("air_temp", 0.01), ("rel_humidity", 0.01), ("wind_dir", 0.1)):
        assert (found[f"{variable}_flag"] == "filled").sum() > 10
        np.testing.assert_allclose(found[variable], expected[variable], atol=1.1 * last_digit)


def test_without_torch_the_others_fill_or_say_that_they_need_it(folder, board):
    codes, _, messages = board
    assert [codes[name] for name in ("StationFill", "LOCF", "Lerp", "FITS-torch")] == [0, 0, 0, 2]
    assert "It needs torch to fill" in messages and 'pip install ".[worker]"' in messages
    gappy = pd.read_csv(folder / "new.csv").air_temp
    assert pd.read_csv(folder / "LOCF.csv").air_temp.equals(gappy.ffill().bfill())


def test_a_fill_from_csv_to_csv_imports_no_library_that_it_has_no_use_for(board):
    unused = {"pandas", "sklearn", "sqlalchemy", "redis", "celery", "matplotlib", "joblib"}
    assert board[1] & unused == set() and "onnxruntime" in board[1]


def test_onnx_runtime_makes_no_identifier_of_the_machine_to_report(folder, board):
    assert list((folder / "home").iterdir()) == []


def test_a_network_that_has_no_graph_keeps_its_weights_and_says_why(tmp_path):
    with_gaps(weather(3)).to_csv(station := tmp_path / "hill.csv")
    brief = ["--model", "Reformer", "--param", "epochs=1"]
    said = commands.gapfarm("export", station, "-o", bundle := tmp_path / "b.zip", *brief).out
    assert "It needs torch" in said and "draws random numbers" in said
    assert gapfarm.fill(station, bundle=bundle).air_temp.notna().all()


def test_a_graph_that_froze_a_decision_is_not_kept():
    class Deciding(torch.nn.Module):
        def forward(self, inputs):
            return {"imputation": inputs["X"].roll(int(inputs["X"][0, :, 1].argmax()), 1)}

    def predict(samples):
        return module({"X": torch.tensor(np.nan_to_num(samples))})["imputation"].numpy()

    module = Deciding()
    blueprint = Blueprint("Deciding", {"n_steps": 24, "n_features": 3, "batch_size": 4}, 0, 24, "")
    with pytest.raises(NoGraph, match="does not give torch's answers"):
        export_graph(blueprint, module, predict)


def test_a_bundle_with_another_models_graph_is_refused(folder, tmp_path):
    with zipfile.ZipFile(swapped := tmp_path / "swapped.zip", "w") as archive:
        for member, source in (
            ("bundle.json", "FITS"),
            ("model.npz", "FITS"),
            ("model.onnx", "GRUD"),
        ):
            archive.writestr(member, zipfile.ZipFile(folder / f"{source}.zip").read(member))
    with pytest.raises(gapfarm.errors.InputError, match="damaged"):
        gapfarm.fill(folder / "new.csv", bundle=swapped)


def gappy(*shape):
    return arrays(float, shape, elements=st.integers(-9, 9).map(float) | st.just(np.nan))


@given(gappy(2, 7, 2))
def test_a_graph_is_fed_the_deltas_and_last_values_that_pypots_works_out(samples):
    from pypots.data.utils import parse_delta
    from pypots.imputation.csai.data import compute_last_obs

    for direction, windows in (("forward", samples), ("backward", samples[:, ::-1])):
        deltas = parse_delta(np.isfinite(windows).astype(float))
        last = [np.nan_to_num(compute_last_obs(each, np.isfinite(each))) for each in windows]
        np.testing.assert_array_equal(graph.feed(f"{direction}.deltas", samples), deltas)
        np.testing.assert_array_equal(graph.feed(f"{direction}.last_obs", samples), last)


@pytest.mark.parametrize("length", [7, 8])
def test_fourier_transforms_in_real_numbers_are_those_of_torch(length):
    x = torch.randn(2, length, 3, generator=torch.Generator().manual_seed(0))
    spectrum = torch.fft.rfft(x, dim=1, norm="ortho")
    found = exporting.FOURIER_REPLACEMENTS[torch.fft.rfft](x, dim=1, norm="ortho")
    torch.testing.assert_close(torch.complex(found.real, found.imag), spectrum)
    back = exporting.FOURIER_REPLACEMENTS[torch.fft.irfft](found * found, n=length, dim=1)
    torch.testing.assert_close(back, torch.fft.irfft(spectrum * spectrum, n=length, dim=1))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in ("Mean", "Median", "Lerp", "LOCF")),
        *(("LOCF", {"first_step_imputation": first}) for first in ("median", "zero")),
    ],
)
@given(gappy(9, 3))
def test_the_naive_four_of_a_fill_agree_with_those_of_pypots(name, params, values):
    # In z-units, a column's only reading is 0.
    values = np.where(np.isfinite(values).sum(axis=0) == 1, values * 0, values)
    target = Inputs(values, np.zeros((9, 4)), np.zeros((9, 0)), ("a", "b", "c"), (), None, 3600)
    entry, setup = catalogue.entry(name), Setup(0, 3600, 3600)
    ours, theirs = (entry.build(params, setup, to_fill=each) for each in (True, False))
    assert type(ours) is not type(theirs)
    np.testing.assert_allclose(ours.impute(target).values, theirs.impute(target).values, atol=1e-12)
