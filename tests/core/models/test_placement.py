"""Every network on an imitated GPU: where its tensors are, and which operations it calls there."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gapfarm.models import catalogue, saving
from tests.core.models.records import SETUP, record, small

pytestmark = pytest.mark.filterwarnings("ignore")  # PyPOTS's use of torch draws many

ON_GPU = replace(SETUP, device="cuda")
CALLS = {
    "convolution": r"conv(_transpose)?\dd|(batch|instance)_norm",
    "LSTM": r"lstm|gru|rnn_(tanh|relu)",  # Their cells are matrix products, and need no cuDNN.
    "FFT": r"fft_\w+|i?stft",
    "Cholesky": r"linalg_(cholesky(_ex)?|solve_triangular)",
    "least squares": r"linalg_lstsq",
}
OTHER_ALGEBRA = r"linalg_(?!\w*norm)\w+|p?inverse|svd|qr|s?logdet|det|cholesky\w*|\w+_solve"


@pytest.fixture
def cuda():
    import gapfarm.models.pypots.network  # noqa: F401  (PyPOTS must be imported without a GPU)
    from tests.imitated_cuda import imitated_cuda

    return imitated_cuda


@pytest.mark.parametrize("name", [*catalogue.groups()["networks"], "LSTM"])
def test_a_network_keeps_cudas_rules_and_declares_what_it_calls(name, cuda):
    entry, inputs = catalogue.entry(name), record(rows=30)
    with cuda() as device:
        model, on_gpu = (entry.build(small(entry), ON_GPU) for _ in range(2))
        model.fit(inputs)
        filled, saved = model.impute(inputs).values, saving.to_bytes(model)
        saving.restore(on_gpu, saved)
        np.testing.assert_allclose(on_gpu.impute(inputs).values, filled, atol=1e-5)
    assert "backward" in device.called and np.isfinite(filled).all()
    saving.restore(on_cpu := entry.build(small(entry), SETUP), saved)
    np.testing.assert_allclose(on_cpu.impute(inputs).values, filled, atol=1e-4)

    def called(pattern):
        return {call for call in device.called if re.fullmatch(pattern, call)}

    assert set(entry.operations) == {each for each, pattern in CALLS.items() if called(pattern)}
    assert called(OTHER_ALGEBRA) <= called("|".join(CALLS.values()))


@pytest.mark.parametrize("operation", CALLS)
def test_the_manual_names_the_models_that_need_an_operation(operation):
    manual = (Path(__file__).parents[3] / "docs" / "measurement.md").read_text(encoding="utf-8")
    [listed] = re.findall(rf"^\| {operation}\b[^|]*\| (.+) \|$", manual, re.MULTILINE)
    needing = {entry.name for entry in catalogue.BUILT_IN if operation in entry.operations}
    assert set(listed.split(", ")) == needing


def left_on_the_cpu(self, array):
    import torch

    return torch.tensor(array, dtype=torch.float32)


def never_brought_back(self, imputer):
    return {name: value.numpy() for name, value in imputer.model.state_dict().items()}


@pytest.mark.parametrize(
    ("name", "method", "mistake", "words"),
    [
        ("LSTM", "cross_station.lstm.LSTM._tensor", left_on_the_cpu, "same device"),
        ("DLinear", "pypots.network.Network._state", never_brought_back, "to numpy"),
    ],
)
def test_a_misplaced_tensor_is_caught_although_the_cpu_lets_it_pass(
    name, method, mistake, words, cuda, monkeypatch
):
    def fit_and_save(setup):
        model = catalogue.entry(name).build({"epochs": 1}, setup)
        model.fit(record(rows=30))
        return saving.to_bytes(model)

    monkeypatch.setattr(f"gapfarm.models.{method}", mistake)
    assert fit_and_save(SETUP)
    with cuda(), pytest.raises((RuntimeError, TypeError), match=words):
        fit_and_save(ON_GPU)


def test_a_fill_on_a_gpu_uses_deterministic_kernels_and_leaves_the_setting_as_it_was(
    cuda, monkeypatch
):
    import torch

    import gapfarm
    from gapfarm.models.pypots import network
    from tests.commands import weather

    def fit_fully(*arguments, fit=network.fit_fully):
        settings.append(torch.are_deterministic_algorithms_enabled())
        fit(*arguments)

    settings, station = [], weather(5)[["air_temp"]]
    station.iloc[50] = np.nan
    monkeypatch.setattr(network, "fit_fully", fit_fully)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with cuda():
        gapfarm.fill(station, model="DLinear", params={"epochs": 1})
    assert set(settings) == {True} and not torch.are_deterministic_algorithms_enabled()
