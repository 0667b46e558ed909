import getpass
import stat
import sys

import pytest

from gapfarm_orchestrator.api.credentials import make_credentials
from tests.deploy.board import BOARD_TORCH, Board, wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="join.sh is for Linux")


def test_a_board_joins_and_survives_a_failed_and_a_good_upgrade(tmp_path):
    board = Board(tmp_path)
    access = make_credentials(tmp_path, "192.168.1.10", tls=True)
    packages = board.own_packages()
    config = board.root / "etc/gapfarm"

    first = board.join(
        "farm.env", "--source", board.release(), "--", "--name", "lab 1", LD_LIBRARY_PATH="/cudss"
    )
    assert first.returncode == 0, first.stderr
    assert "doctor saw 192.168.1.10" in first.stdout
    assert board.running
    assert board.worker_prints("torch.__version__, numpy.__version__") == f"{BOARD_TORCH} 1.26.4"
    unit = (board.root / "etc/systemd/system/gapfarm-worker.service").read_text()
    assert f"\nUser={getpass.getuser()}\n" in unit
    assert stat.S_IMODE((config / "farm.env").stat().st_mode) == 0o600
    settings = {file.name: file.read_text() for file in config.iterdir()}
    assert settings == {
        "farm.env": "".join(sorted(access.join_settings.splitlines(keepends=True))),
        "libraries.env": "LD_LIBRARY_PATH='/cudss'\n",
        "options.env": """WORKER_OPTIONS='"--name" "lab 1" '\n""",
    }
    environments = list(board.root.glob("opt/gapfarm/env.*"))

    failed = board.join("--source", board.release("torch>=2.5"))
    assert (failed.returncode, board.running) == (2, True)
    assert list(board.root.glob("opt/gapfarm/env.*")) == environments

    (config / "plugins.txt").write_text(str(wheel(tmp_path, "my_models", "1.0")))
    again = board.join("--source", board.release(), LD_LIBRARY_PATH="/cudss")
    assert (again.returncode, board.running) == (0, True)
    assert board.worker_prints("__import__('my_models').__version__") == "1.0"
    assert len(list(board.root.glob("opt/gapfarm/env.*"))) == 1
    assert {name: (config / name).read_text() for name in settings} == settings

    assert board.own_packages() == packages
    calls = (tmp_path / "calls").read_text()
    assert "systemctl enable" in calls
    assert calls.count("systemctl stop") == 2, "no job is measured while pip runs"
    seen = calls + "".join(run.stdout + run.stderr for run in (first, failed, again))
    assert access.database_url.split(":")[2][:16] not in seen


def test_jetpack_7_keeps_the_torch_and_numpy_2_of_the_users_site(tmp_path):
    board = Board(tmp_path, torch_in="user site", numpy="2.1.0", numpy_below="3")
    board.set_l4t(39)
    board.install(board.release())  # from an earlier try by hand
    typed = 'export GAPFARM_DATABASE_URL="postgresql://u:p@host/db"\n GAPFARM_BROKER_URL=redis://b'
    (tmp_path / "farm.env").write_text(typed, encoding="utf-8-sig", newline="\r\n")

    joined = board.join("farm.env", "--source", board.release(), DOCTOR_EXIT="1")
    assert "mend what failed" in joined.stderr
    assert (joined.returncode, board.running) == (2, True)
    for package in ("torch", "numpy"):
        assert board.worker_prints(f"{package}.__path__[0]") == str(board.site / package)
    assert (board.root / "etc/gapfarm/farm.env").read_text() == (
        "GAPFARM_BROKER_URL='redis://b'\nGAPFARM_DATABASE_URL='postgresql://u:p@host/db'\n"
    )


@pytest.mark.parametrize(
    ("arguments", "state", "cause"),
    [
        (["farm.env"], {"user_id": "0"}, "without sudo"),
        (["farm.env"], {"l4t": 35}, "older than JetPack 6"),
        (["farm.env"], {"cuda": False}, "no torch that runs on the GPU"),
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
