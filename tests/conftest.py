import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# Before NumPy loads. Test processes share the cores, and idle BLAS threads spin.
os.environ["OMP_NUM_THREADS"] = "1"
# A module's fixtures come before `own_farm`, and must not reach the user's farm either.
os.environ.pop("GAPFARM_DATABASE_URL", None)
os.environ.pop("GAPFARM_BROKER_URL", None)
# As the command does. Imports make many objects and little garbage.
gc.set_threshold(100_000)

from hypothesis import Phase, settings

import gapfarm
from gapfarm.models import catalogue
from gapfarm.settings import Settings
from gapfarm.store.database import Database
from tests.farm import Farm, until
from tests.servers import Postgres, SharedPostgres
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


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory):
    return Database.open(Settings(home=tmp_path_factory.mktemp("migrated"))).url.database


@pytest.fixture
def empty_farm(own_farm, _migrated_file, tmp_path):
    """The test's embedded farm as a copy of a new one, which spares it the migrations."""
    (tmp_path / "home").mkdir()
    shutil.copy(_migrated_file, tmp_path / "home")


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


@pytest.fixture(scope="session")
def postgres():
    with SharedPostgres() as server:
        yield server


@pytest.fixture
def own_postgres():
    """For a test that stops or crashes the server. `farm` then uses this one."""
    with Postgres() as server:
        yield server


@pytest.fixture
def farm(toys, own_farm, tmp_path, request):
    which = "own_postgres" if "own_postgres" in request.fixturenames else "postgres"
    with Farm(tmp_path, postgres=request.getfixturevalue(which)) as farm:
        yield farm


@pytest.fixture(scope="session")
def _kept_worker(tmp_path_factory, no_board):
    """An embedded farm's worker, with the toy models; that farm; and the worker's log."""
    farm = gapfarm.Farm(home=tmp_path_factory.mktemp("warm"))
    settings = {name: value for name, value in os.environ.items() if "GAPFARM_" not in name}
    settings |= {"GAPFARM_HOME": str(farm.settings.home), "GAPFARM_SYSFS_ROOT": str(no_board)}
    settings["PYTHONPATH"] = f"{PLUGINS}{os.pathsep}{PLUGINS.parents[1]}"
    command, log = [sys.executable, "-m", "gapfarm_worker"], farm.settings.home / "kept.log"
    with log.open("w") as said, subprocess.Popen(command, env=settings, stderr=said) as worker:
        try:
            until(farm.worker_statuses)
            yield worker, farm, log
        finally:
            worker.kill()


@pytest.fixture
def warm_worker(_kept_worker, own_farm, monkeypatch):
    """An empty embedded farm whose worker is already running, and keeps what it has imported.

    For tests of what sweeps compute. Each would otherwise start a worker, and it import PyPOTS.
    """
    worker, farm, log = _kept_worker
    assert worker.poll() is None, f"the shared worker has ended:\n{log.read_text()[-3000:]}"
    monkeypatch.setenv("GAPFARM_HOME", str(farm.settings.home))
    worker.send_signal(signal.SIGCONT)
    yield
    for status in farm.status():
        farm.sweep(status.sweep).delete()
    worker.send_signal(signal.SIGSTOP)  # An idle one looks for jobs ten times a second.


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
