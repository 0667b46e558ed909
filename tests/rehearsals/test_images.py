"""Both Dockerfiles, built by buildah on stand-in bases, with their commands run against a farm."""

import json
import subprocess
from contextlib import contextmanager
from itertools import count

import psutil
import pytest
import yaml

from tests.commands import gapfarm, results, write_sweep
from tests.deploy.host import running_host
from tests.rehearsals.cache import CACHE, REPOSITORY, cached, copy_checkout, need, run, wheels
from tests.rehearsals.container import PATIENCE_S, wait_until
from tests.rehearsals.root import PYTHON, TORCH, root

pytestmark = pytest.mark.rehearsal

STORE = CACHE / "images"
BUILDAH = ["buildah", "--root", STORE / "layers", "--runroot", STORE / "run"]
BUILDAH += ["--storage-driver", "overlay"]
BASES = {"localhost/python": PYTHON, "localhost/torch": TORCH}
MODELS = ["DLinear", "Lerp"]


def buildah(*arguments):
    return run(*BUILDAH, *arguments).strip()


def make_bases(_, __):
    """One root makes both. They differ in which venv is first on the PATH."""
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, root(), "/")
    buildah("commit", "--quiet", "--rm", container, "localhost/root")
    for base, venv in BASES.items():
        container = buildah("from", "--pull-never", "localhost/root")
        buildah("config", "--env", f"PATH={venv}/bin:/usr/sbin:/usr/bin", container)
        buildah("commit", "--quiet", "--rm", container, base)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    need("buildah", "buildah")
    cached(STORE.name, make_bases, root().with_suffix(".inputs").stat().st_mtime)
    context = copy_checkout(tmp_path_factory.mktemp("context"))
    numbers = count()

    def build(dockerfile, *options):
        image = f"localhost/built-{next(numbers)}"
        common = ["--isolation=chroot", "--pull-never", f"--volume={wheels()}:/wheels:ro"]
        common += ["--tag", image, "--file", context / dockerfile]
        buildah("build", *common, *options, context)
        return image

    yield build
    buildah("rm", "--all")
    for image in buildah("images", "--quiet", "--filter=reference=localhost/built-*").split():
        buildah("rmi", "--force", image)


@pytest.fixture
def farm_settings(tmp_path, monkeypatch):
    with running_host(tmp_path) as host:
        urls = {"GAPFARM_DATABASE_URL": host.database_url, "GAPFARM_BROKER_URL": host.broker_url}
        for name, url in urls.items():
            monkeypatch.setenv(name, url)
        yield urls | {"GAPFARM_SYSFS_ROOT": "/nowhere/sys"}


class Started:
    """A container of an image, whose entry point is run as an engine would run it."""

    def __init__(self, image, settings):
        self.name = buildah("from", "--pull-never", image)
        self.config = json.loads(buildah("inspect", self.name))["OCIv1"]["config"]
        variables = [f"--env={name}={value}" for name, value in settings.items()]
        buildah("config", *variables, self.name)

    def command(self, *words):
        return [*BUILDAH, "run", "--isolation=chroot", self.name, "--", *words]

    def sh(self, script, **options):
        return run(*self.command("sh", "-c", script), **options).strip()

    @contextmanager
    def running(self):
        """Its default command, which must still be running at the end, and then stop cleanly."""
        words = [*self.config["Entrypoint"], *self.config["Cmd"]]
        announce = ["sh", "-c", 'echo $$; exec "$@"', "sh"]
        with subprocess.Popen(self.command(*announce, *words), stdout=subprocess.PIPE) as process:
            pid = int(process.stdout.readline())  # A chroot shares the machine's process ids.
            family = psutil.Process(process.pid).children(recursive=True)
            [entry_point] = [each for each in family if each.pid == pid]
            try:
                yield process
                assert process.poll() is None
            finally:
                if process.poll() is None:
                    entry_point.terminate()
            assert process.wait(PATIENCE_S) == 0


def run_a_sweep(folder, *processes):
    gapfarm("run", write_sweep(folder, models=MODELS, epochs=2), "--detach")

    def settled():
        assert [process.poll() for process in processes] == [None] * len(processes)
        return not {"queued", "running"} & {row["state"] for row in results("trial")}

    wait_until(settled, "the sweep is over")
    assert sorted(row["model"] for row in results("trial") if row["state"] == "done") == MODELS


def test_the_hosts_planner_and_worker(build, farm_settings, tmp_path):
    compose = yaml.safe_load((REPOSITORY / "compose.yaml").read_text())["services"]
    serve, worker = (
        Started(
            build(each["dockerfile"], "--from=localhost/python", "--target", each["target"]),
            farm_settings,
        )
        for each in (compose["serve"]["build"], compose["worker"]["build"])
    )
    assert [each.sh("id --user --name") for each in (serve, worker)] == ["gapfarm", "gapfarm"]
    assert "torch" not in serve.sh("pip freeze")
    healthy = compose["serve"]["healthcheck"]["test"].replace("$$", "$") + " && echo healthy"
    assert serve.sh(healthy, check=False) == ""
    with serve.running() as planning, worker.running() as working:
        run_a_sweep(tmp_path, planning, working)
        assert serve.sh(healthy) == "healthy"


def test_the_jetsons_worker_beside_stray_libraries(build, farm_settings, tmp_path):
    image = build("deploy/jetson/Dockerfile", "--build-arg", "BASE=localhost/torch")
    worker = Started(image, farm_settings | {"GAPFARM_DEVICE": "cpu"})
    assert worker.sh("id --groups --name").split() == ["gapfarm", "video"]
    torch = "python -c 'import os, torch; print(os.path.realpath(torch.__file__))'"
    assert worker.sh(torch).startswith(TORCH)
    assert "torchvision" not in worker.sh("pip freeze")
    assert json.loads(worker.sh("gapfarm doctor --json --device cpu"))["ok"]
    with worker.running() as working:
        run_a_sweep(tmp_path, working)
