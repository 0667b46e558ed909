import getpass
import stat
import subprocess
import sys

import pytest

from gapfarm_orchestrator.api.credentials import make_credentials
from tests.deploy.board import BOARD_TORCH, JOIN, Board, wheel

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="join.sh is for Linux"),
    pytest.mark.slow,
]


def test_a_board_joins_and_survives_a_failed_and_a_good_upgrade(tmp_path):
    board = Board(tmp_path)
    access = make_credentials(tmp_path, "192.168.1.10", tls=True)
    packages = board.own_packages()
    config = board.root / "etc/gapfarm"

    first = board.join(
        "farm.env",
        "--source",
        board.release(),
        "--",
        "--name",
        "lab 1",
        "--accept-code",
        LD_LIBRARY_PATH="/cudss",
    )
    assert first.returncode == 0, first.stderr
    assert "doctor --device auto saw 192.168.1.10" in first.stdout
    assert (board.running, board.starts_at_boot) == (True, True)
    assert board.worker_prints("torch.__version__, numpy.__version__") == f"{BOARD_TORCH} 1.26.4"
    unit = (board.root / "etc/systemd/system/gapfarm-worker.service").read_text()
    assert f"\nUser={getpass.getuser()}\n" in unit
    assert stat.S_IMODE((config / "farm.env").stat().st_mode) == 0o600
    settings = {file.name: file.read_text() for file in config.iterdir()}
    assert settings == {
        "farm.env": "".join(sorted(access.join_settings.splitlines(keepends=True))),
        "libraries.env": "LD_LIBRARY_PATH='/cudss'\n",
        "options.env": """WORKER_OPTIONS='"--name" "lab 1" "--accept-code" '\n""",
    }
    environments = list(board.root.glob("opt/gapfarm/env.*"))

    failed = board.join("--source", board.release("torch>=2.5"))
    assert (failed.returncode, board.running, board.starts_at_boot) == (2, True, True)
    assert list(board.root.glob("opt/gapfarm/env.*")) == environments

    (config / "plugins.txt").write_text(str(wheel(tmp_path, "my_models", "1.0")))
    again = board.join("--source", board.release(), LD_LIBRARY_PATH="/cudss")
    assert (again.returncode, board.running) == (0, True)
    assert board.worker_prints("__import__('my_models').__version__") == "1.0"
    assert len(list(board.root.glob("opt/gapfarm/env.*"))) == 1
    assert {name: (config / name).read_text() for name in settings} == settings

    assert board.own_packages() == packages
    calls = (tmp_path / "calls").read_text()
    assert calls.count("systemctl stop") == 2, "no job is measured while pip runs"
    seen = calls + "".join(run.stdout + run.stderr for run in (first, failed, again))
    assert access.database_url.split(":")[2][:16] not in seen


def test_jetpack_7_lends_the_torch_of_the_users_site_and_nothing_else(tmp_path):
    board = Board(tmp_path, torch_in="user site", numpy="2.1.0", numpy_below="3")
    board.set_l4t(39)
    board.install(board.release())  # from an earlier try by hand
    typed = 'export GAPFARM_DATABASE_URL="postgresql://u:p@host/db"\n GAPFARM_BROKER_URL=redis://b'
    (tmp_path / "farm.env").write_text(typed, encoding="utf-8-sig", newline="\r\n")

    joined = board.join("farm.env", "--source", board.release())
    assert joined.returncode == 0, joined.stderr
    names = ["torch", "nvidia_cublas", "numpy", "sympy", "gapfarm", "torchvision", "tensorflow"]
    found = {name: board.worker_finds(name) for name in names}
    assert [name for name in names if found[name] is None] == ["torchvision", "tensorflow"]
    assert [name for name in names if found[name] == board.site / name] == names[:2]
    assert board.worker_prints("numpy.__version__") == "2.1.0"
    assert (board.root / "etc/gapfarm/farm.env").read_text() == (
        "GAPFARM_BROKER_URL='redis://b'\nGAPFARM_DATABASE_URL='postgresql://u:p@host/db'\n"
    )

    next(board.site.glob("torch-*")).rename(board.site / "torch-2.11.0.dist-info")
    assert board.worker_finds("torch") is None, "it would run an upgraded torch under the old name"


def test_a_worker_runs_only_once_the_doctor_has_passed_it_on_its_own_device(tmp_path):
    board = Board(tmp_path, cuda=False)
    make_credentials(tmp_path)
    meter = ("--meter", "watts $PLUG | cat")
    first = board.join("farm.env", "--source", board.release(), "--", "--device", "cpu", *meter)
    assert "doctor --device cpu saw" in first.stdout
    assert (first.returncode, board.running, board.starts_at_boot) == (0, True, True)

    unwell = board.join("--source", board.release(), DOCTOR_EXIT="1")
    assert "doctor --device cpu saw" in unwell.stdout
    assert all("with the meter: watts $PLUG | cat\n" in run.stdout for run in (first, unwell))
    assert "not started" in unwell.stderr
    assert (unwell.returncode, board.running, board.starts_at_boot) == (2, False, False)


def test_make_installs_beside_a_jetsons_torch_and_pip_cannot_harm_it(tmp_path):
    board = Board(tmp_path)
    packages = board.own_packages()
    venv, release = tmp_path / "checkout-venv", board.root / "etc/nv_tegra_release"
    settings = [f"VENV={venv}", f"JETSON={release}", f"PROJECT={board.release()}"]

    def run(*command):
        return subprocess.run(command, env=board.env, capture_output=True, text=True)

    make = ["make", "--always-make", "--directory", JOIN.parents[1], "install", *settings]
    assert run(*make).returncode == 0
    version = [venv / "bin/python", "-c", "import torch; print(torch.__version__)"]
    assert run(*version).stdout.strip() == BOARD_TORCH

    run(venv / "bin/pip", "install", "--upgrade", "torch")
    assert run(*version).stdout.strip() == "2.9.0"
    assert board.own_packages() == packages
    assert "has a torch of its own" in run(*make).stderr


@pytest.mark.parametrize(
    ("arguments", "state", "cause"),
    [
        (["farm.env"], {"user_id": "0"}, "without sudo"),
        (["farm.env"], {"l4t": 35}, "older than JetPack 6"),
        (["farm.env"], {"cuda": False}, "no torch that runs on cuda"),
        (["farm.env", "--", "--device=gpu"], {}, "auto, cpu or cuda, not 'gpu'"),
        ([], {}, "cannot read"),
        ([".env"], {}, "has no GAPFARM_DATABASE_URL"),
        (["redis://:secret@host"], {}, "not a URL"),
        (["farm.env", "--cool-to", "55"], {}, "go after --"),
        (["farm.env", "--source", "absent.whl"], {}, "no such file"),
        (["farm.env", "--", "--name", "it's"], {}, "cannot hold quotes"),
    ],
)
def test_a_mistake_is_named_before_anything_changes(tmp_path, arguments, state, cause):
    board = Board(tmp_path, cuda=state.get("cuda", True))
    board.set_l4t(state.get("l4t", 36))
    make_credentials(tmp_path)
    refused = board.join(*arguments, USER_ID=state.get("user_id", "1000"))
    assert refused.returncode == 2
    assert cause in refused.stderr
    assert not (tmp_path / "calls").exists()
