"""Chronos-2: its skill with the real weights, and the rest with a tiny network of its kind."""

import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from gapfarm.errors import FarmError
from gapfarm.models import catalogue
from gapfarm.models.chronos import weights_folder
from gapfarm.models.interface import Encoder
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, weather, write_sweep
from tests.core.models.records import SETUP, record
from tests.series import series_of

ENTRY = catalogue.entry("Chronos-2")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder of random weights."""
    chronos = pytest.importorskip("chronos")
    forecasting = {"context_length": 2048, "quantiles": [0.05, *np.arange(1, 10) / 10, 0.95]}
    forecasting |= dict.fromkeys(["input_patch_size", "input_patch_stride"], 16)
    forecasting |= {"output_patch_size": 16, "max_output_patches": 2, "use_reg_token": True}
    config = chronos.chronos2.Chronos2CoreConfig(
        d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, chronos_config=forecasting
    )
    folder = tmp_path_factory.mktemp("weights")
    chronos.Chronos2Model(config).save_pretrained(folder)
    return folder


def imputed(inputs, **params):
    model = ENTRY.build(params, SETUP)
    model.fit(inputs)
    return model.impute(inputs)


def test_the_real_weights_follow_a_cycle_from_either_side_and_a_neighbours_front():
    pytest.importorskip("chronos")
    try:
        weights_folder(ENTRY.params)
    except FarmError as error:
        pytest.skip(str(error))
    generator, hours = np.random.default_rng(0), np.arange(400)
    front = np.convolve(generator.normal(size=423), np.ones(24) / 24**0.5, "valid")
    cycle = np.sin(hours * np.pi / 12) + 0.5 * np.sin(hours * np.pi / 6)  # It is not symmetric.
    truth = np.column_stack([cycle, front]) + 0.05 * generator.normal(size=(400, 2))
    values = truth.copy()
    values[:30, 0] = values[370:, 0] = values[200:250, 1] = np.nan
    visible = series_of(values)
    neighbour = series_of(2 * front[:, None] + 60, variables=["rel_humidity"])
    encoder = Encoder.of(visible, neighbour)
    found = imputed(encoder.inputs(visible, neighbour)).mapped(encoder.values.to_units)

    errors = np.abs(found.values - truth)  # The mean would be off by about 0.7.
    assert max(errors[:30, 0].mean(), errors[370:, 0].mean(), errors[200:250, 1].mean()) < 0.2
    assert ((found.lower <= truth) & (truth <= found.upper))[np.isnan(values)].mean() > 0.75


def test_short_gaps_get_a_line_and_every_kind_of_gap_gets_bounds(tiny):
    inputs = record(rows=150, n_variables=4)
    values = inputs.values
    values[9:14, 0] = [1, np.nan, np.nan, np.nan, 5]
    values[40:90, :2] = np.nan  # This is longer than the network's horizon.
    values[3:, 2] = values[:, 3] = np.nan
    found = imputed(inputs, weights=str(tiny))

    assert found.values[10:13, 0].tolist() == [2, 3, 4]
    assert np.diff(found.values[45:85, 0], 2).any()
    seen = np.isfinite(values)
    np.testing.assert_array_equal(found.values[seen], values[seen])
    assert ((found.lower <= found.values) & (found.values <= found.upper)).all()
    assert (found.lower < found.upper)[~seen].all()


def test_a_lines_bounds_hold_nine_truths_in_ten(tiny):
    generator = np.random.default_rng(1)
    truth = generator.normal(size=(6000, 1)).cumsum(axis=0)
    hidden = np.arange(6000) % 12 // 3 == 1
    values = np.where(hidden[:, None], np.nan, truth)
    found = imputed(replace(record(6000, n_variables=1), values=values), weights=str(tiny))
    assert 0.87 < ((found.lower <= truth) & (truth <= found.upper))[hidden].mean() < 0.93


def test_a_folder_without_weights_is_named(tmp_path):
    with pytest.raises(FarmError, match=f"not in {tmp_path}: it has no config.json"):
        weights_folder({"weights": str(tmp_path)})


def test_a_worker_downloads_once_and_outside_the_jobs_time_and_timeout(tiny, tmp_path, monkeypatch):
    slow_s, sent = 5, []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.file = tiny / self.path.rpartition("/")[2]
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", self.file.stem)
            self.send_header("Content-Length", self.file.stat().st_size)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            time.sleep(slow_s / 2)
            sent.append(self.file.name)
            self.wfile.write(self.file.read_bytes())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        keys = {"gaps": QUICK_GAPS, "repeats": 2, "measure": "all", "timeout": f"{slow_s}s"}
        keys |= {"models": "Chronos-2", "params": {"Chronos-2": {"weights": "ours/tiny"}}}
        gapfarm("run", write_sweep(tmp_path, {"hill": weather(8)}, **keys))
        hub.shutdown()

    assert sent == ["config.json", "model.safetensors"]
    assert [row["state"] for row in results("trial")] == ["done", "done"]
    assert all(row["time_s"] < slow_s and row["coverage"] for row in results("trial"))


def test_without_the_extra_it_is_listed_and_fills_and_sweeps_name_the_extra(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['chronos'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setitem(sys.modules, "chronos", None)
    sweep = write_sweep(tmp_path, models=["Chronos-2", "TimeOfDayMean"], gaps=QUICK_GAPS)

    assert "Chronos-2" in gapfarm("models").out and "Chronos-2" not in catalogue.expand("all")
    advice = 'pip install ".[chronos]"'
    files = tmp_path / "hill.csv", "-o", tmp_path / "filled.csv"
    assert advice in refusal("fill", *files, "--model", "Chronos-2")
    assert advice in " ".join(refusal("run", sweep).split())
    found = {row["model"]: (row["state"], row["attempts"]) for row in results("trial")}
    assert found == {"Chronos-2": ("queued", 0), "TimeOfDayMean": ("done", 1)}
