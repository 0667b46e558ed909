from pathlib import Path

import pytest

from gapfarm_worker.execution.runner import JobRunner
from tests.worker.boards import orin_nano, quiet_machine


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
