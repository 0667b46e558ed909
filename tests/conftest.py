import os
import subprocess
from pathlib import Path

import pytest

# Before NumPy loads. Test processes share the cores, and idle BLAS threads spin.
os.environ["OMP_NUM_THREADS"] = "1"

from hypothesis import Phase, settings

from gapfarm.models import catalogue
from tests.farm import Farm
from tests.worker.boards import quiet_machine

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    phases=[Phase.generate],
)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"
PLUGINS = Path(__file__).with_name("plugins")


@pytest.fixture(scope="session")
def shared():
    """Reference data that may not be redistributed, kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def no_board(tmp_path_factory):
    """A machine with no sensor, on which the tests' own load disturbs no job."""
    return quiet_machine(tmp_path_factory.mktemp("no-board"))


@pytest.fixture(autouse=True)
def own_farm(tmp_path, monkeypatch, no_board):
    """No test touches the farm or the power sensor of whoever runs it."""
    for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GAPFARM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(no_board))


@pytest.fixture(scope="module")
def toys():
    """The toy models, in this process and in those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGINS)
        patch.syspath_prepend(PLUGINS.parents[1])
        patch.setenv("PYTHONPATH", f"{PLUGINS}{os.pathsep}{PLUGINS.parents[1]}", prepend=os.pathsep)
        catalogue._catalogue.cache_clear()
        yield
    catalogue._catalogue.cache_clear()


@pytest.fixture
def farm(toys, own_farm, tmp_path):
    with Farm(tmp_path) as farm:
        yield farm


@pytest.fixture
def small_disk(tmp_path):
    """Mounts a real file system in memory, with options such as "size=4m" or "ro"."""
    folder = tmp_path / "disk"
    folder.mkdir()

    def mount(options):
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]).returncode:
            pytest.skip("this user may not mount a file system")
        return folder

    yield mount
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)
