"""A sweep, bundles and `doctor` on an emulated aarch64 processor, with JetPack 6's libraries."""

import json
import os

import pandas as pd
import pytest

from tests.commands import gapfarm, results, weather, write_sweep
from tests.rehearsals.cache import CACHE, REPOSITORY, bootstrap, cached, need, run, tools, uv
from tests.worker.boards import write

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
if [ -n "${BOARD:-}" ]; then
    mount --bind "$BOARD/cpu" /sys/devices/system/cpu
    mount --bind "$BOARD/cpuinfo" /proc/cpuinfo
fi
exec "$@"
"""
CORTEX_A78AE = """processor\t: {core}
Features\t: fp asimd aes crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1
"""
OPEN_A_GRAPH = """
import zipfile, onnxruntime
onnxruntime.InferenceSession(zipfile.ZipFile("saits.zip").read("model.onnx"))
print("opened")
"""
TO_STANDARD_OUTPUT = """
import os, runpy
os.dup2(1, 2)
runpy.run_module("gapfarm_orchestrator", run_name="__main__")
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
    # Debian's Python is later than 3.10, and would call for other versions.
    install = ["pip", "install", *python, "--no-deps", "--target", site]
    uv(*install, "-r", pins, "--editable", REPOSITORY)
    # Bytecode suits any processor, and compiling under qemu takes many times as long.
    unused = "/(tests|testing|transformers/models|fontTools|pygments|caffe2)/"
    run(tools() / "python", "-m", "compileall", "-q", "-x", unused, site, check=False)
    return root


@pytest.fixture(scope="module")
def root():
    need("qemu-aarch64-static", "qemu-user-static")
    return arm_root()


def emulated(root, *arguments, check=True, **settings):
    namespaces = ["unshare", "--user", "--map-root-user", "--mount"]
    command = [*namespaces, "sh", "-ec", EMULATE, "sh", root / "usr/bin/python3", *arguments]
    env = os.environ | {"QEMU_LD_PREFIX": str(root), "QEMU_CPU": PROCESSOR} | settings
    return run(*command, env=env, timeout=3600, check=check)


@pytest.fixture
def at_7_watts(tmp_path, monkeypatch):
    """Emulated commands see the cores of an Orin Nano that has two of its six offline."""
    files = {
        "cpu/kernel_max": 255,
        "cpu/possible": "0-5",
        "cpu/present": "0-5",
        "cpu/online": "0-3",
    }
    files |= {f"cpu/cpu{core}/online": int(core < 4) for core in range(6)}
    for core in range(4):  # Linux describes no core that is offline.
        topology = {"core_id": core, "physical_package_id": 0, "core_siblings_list": "0-3"}
        files |= {f"cpu/cpu{core}/topology/{name}": value for name, value in topology.items()}
    files["cpuinfo"] = "\n".join(CORTEX_A78AE.format(core=core) for core in range(4))
    for name, value in files.items():
        write(tmp_path / "board" / name, value)
    monkeypatch.setenv("BOARD", str(tmp_path / "board"))


def onnxruntime(requirement):
    """A folder with that release alone, to go before JetPack 6's."""

    def fetch(folder, requirement):
        python = ["--quiet", "--python", tools() / "python", *PLATFORM]
        uv("pip", "install", *python, "--no-deps", "--target", folder, requirement)

    return str(cached(f"aarch64-{requirement.replace('=', '')}", fetch, requirement))


def test_a_graph_fills_with_cores_offline(root, at_7_watts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = weather(6)
    record.mask(record.index.to_series().dt.hour == 7, axis=0).to_csv("hill.csv")
    gapfarm("export", "hill.csv", "--model", "SAITS", "--param", "epochs=1", "-o", "saits.zip")
    fill = ("fill", "hill.csv", "--bundle", "saits.zip", "-o")
    gapfarm(*fill, "here.csv")
    command = ("-m", "gapfarm_orchestrator", *fill)

    # The first is what JetPack 6 gets, and the second the oldest that JetPack 7 may.
    for name, before in {"6.csv": "", "7.csv": onnxruntime("onnxruntime==1.27.0")}.items():
        emulated(root, *command, name, PYTHONPATH=before)
        pd.testing.assert_frame_equal(pd.read_csv(name), pd.read_csv("here.csv"), atol=0.011)

    # The board is imitated well enough to abort the newest release for Python 3.10.
    newest = {"check": False, "PYTHONPATH": onnxruntime("onnxruntime==1.23.2")}
    assert emulated(root, "-c", OPEN_A_GRAPH, **newest) == ""
    assert emulated(root, "-c", OPEN_A_GRAPH) == "opened\n"
    said = emulated(root, "-c", TO_STANDARD_OUTPUT, *fill, "refused.csv", **newest)
    assert "ONNX Runtime 1.23.2 aborts in a power mode" in said


def test_doctor_proves_a_graph_with_cores_offline(root, at_7_watts):
    report = json.loads(emulated(root, "-m", "gapfarm_worker.doctor", "--json"))
    [bundles] = [check for check in report["checks"] if check["check"] == "bundles"]
    assert bundles["status"] == "ok" and "cores 0-3 of 0-5 online" in bundles["detail"]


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
