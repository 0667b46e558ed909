from pathlib import Path

import pytest

from gapfarm.models import catalogue
from gapfarm_worker.lab import Lab
from tests.worker.boards import orin_nano
from tests.worker.jobs import PLUGINS


@pytest.fixture(scope="module")
def toys():
    """The toy models, in this process and in those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGINS)
        patch.syspath_prepend(PLUGINS.parents[1])
        patch.setenv("PYTHONPATH", f"{PLUGINS}:{PLUGINS.parents[1]}")
        catalogue._catalogue.cache_clear()
        yield
    catalogue._catalogue.cache_clear()


@pytest.fixture(scope="module")
def lab(toys, tmp_path_factory):
    """With no meter."""
    with Lab(tmp_path_factory.mktemp("no-board") / "sys", device="cpu") as lab:
        yield lab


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
