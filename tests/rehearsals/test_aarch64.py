"""A small sweep on an emulated aarch64 processor, with the library versions of JetPack 6."""

import os

import pytest

from tests.commands import gapfarm, results, write_sweep
from tests.rehearsals.cache import CACHE, REPOSITORY, bootstrap, cached, need, run, tools, uv

pytestmark = pytest.mark.rehearsal

MODELS = ["DLinear", "FITS", "Lerp", "StationFill"]
# The nearest to an Orin's Cortex-A78AE. On qemu's default, which has instructions that no Orin
# has, NumPy 1.26 multiplies float32 matrices wrongly.
PROCESSOR = "cortex-a76"
PLATFORM = ("--python-platform", "aarch64-manylinux_2_35")  # JetPack 6 is Ubuntu 22.04.
# The rule that runs aarch64 programs through qemu holds only inside this command's namespaces.
EMULATE = """
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf > /proc/sys/fs/binfmt_misc/register
exec "$@"
"""


def arm_root():
    """Debian's Python for arm64, unpacked, and the worker as it resolves for JetPack 6."""
    options = ("--variant=extract", "--architectures=arm64")
    root = cached("aarch64", bootstrap, "python3,libstdc++6,libgomp1", *options)
    pins = CACHE / "aarch64-pins.txt"
    pins.unlink(missing_ok=True)  # uv would prefer what it holds.
    jetpack = ["--python-version", "3.10", "--constraint", REPOSITORY / "constraints-jetpack6.txt"]
    project = [REPOSITORY / "pyproject.toml", "--extra", "worker"]
    python = ["--quiet", "--python", tools() / "python", *PLATFORM]
    uv("pip", "compile", *python, *jetpack, *project, "--output-file", pins)
    site = root / "usr/lib/python3/dist-packages"
    uv("pip", "install", *python, "--target", site, "-r", pins, "--editable", REPOSITORY)
    # Bytecode suits any processor, and compiling under qemu takes many times as long.
    unused = "/(tests|testing|transformers/models|fontTools|pygments|caffe2)/"
    run(tools() / "python", "-m", "compileall", "-q", "-x", unused, site, check=False)
    return root


@pytest.fixture(scope="module")
def root():
    need("qemu-aarch64-static", "qemu-user-static")
    return arm_root()


def emulated(root, *arguments):
    namespaces = ["unshare", "--user", "--map-root-user", "--mount"]
    command = [*namespaces, "sh", "-ec", EMULATE, "sh", root / "usr/bin/python3", *arguments]
    env = os.environ | {"QEMU_LD_PREFIX": str(root), "QEMU_CPU": PROCESSOR}
    return run(*command, env=env, timeout=3600)


def test_a_sweep_on_aarch64_scores_as_it_does_here(root, tmp_path, monkeypatch):
    assert emulated(root, "-c", "import os; print(os.uname().machine)") == "aarch64\n"
    sweep = write_sweep(tmp_path, models=MODELS, epochs=2)
    gapfarm("run", sweep)
    here = {row["model"]: row["mae"] for row in results("trial")}

    monkeypatch.setenv("GAPFARM_HOME", str(tmp_path / "emulated"))
    monkeypatch.setenv("GAPFARM_LEASE_S", "600")
    assert "Recommended: " in emulated(root, "-m", "gapfarm_orchestrator", "run", sweep)

    rows = results("trial")
    assert sorted(row["model"] for row in rows) == MODELS
    for row in rows:
        model = row["model"]
        print(f"{model}: MAE {row['mae']} under qemu, and {here[model]} here")
        assert row["mae"] == pytest.approx(here[model], rel=0.01)
        assert row["time_s"] > 0
        assert row["ram_mb"] > 0
        versions = row["versions"]
        assert (versions["torch"], versions["numpy"]) == ("2.2.2", "1.26.4")
