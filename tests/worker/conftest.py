import os
from pathlib import Path

import pytest

from gapfarm_worker.execution.runner import JobRunner
from tests.worker.boards import IMITATED_SITE, orin_nano, quiet_machine, write


@pytest.fixture(scope="module")
def runner(toys, tmp_path_factory):
    """With no meter."""
    with JobRunner(quiet_machine(tmp_path_factory.mktemp("no-board")), device="cpu") as runner:
        yield runner


@pytest.fixture
def nano(tmp_path):
    return orin_nano(tmp_path / "nano")


@pytest.fixture
def fake_gpu(monkeypatch):
    """Call it with the kind of GPU that fork servers are to find."""

    def plug_in(kind):
        monkeypatch.setenv("FAKE_GPU", kind)
        monkeypatch.syspath_prepend(Path(__file__).with_name("fake_cuda"))

    return plug_in


@pytest.fixture
def imitated_gpu(monkeypatch, tmp_path):
    """Jobs get the real torch with an imitated GPU. Call it to say which calls fail from now on."""
    faults = tmp_path / "gpu-faults"
    monkeypatch.setenv("IMITATED_CUDA_FAULTS", str(faults))
    monkeypatch.syspath_prepend(IMITATED_SITE)
    monkeypatch.setenv("PYTHONPATH", str(IMITATED_SITE), prepend=os.pathsep)
    return lambda *words: write(faults, " ".join(words))
