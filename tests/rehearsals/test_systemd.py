"""docs/farm.md, followed under a real systemd. One container is host, board and laptop at once.

It has no GPU and no sensors, so the worker is told to use the CPU and to look at an empty /sys.
"""

import json
import re

import pytest

from tests.commands import write_sweep
from tests.rehearsals.cache import REPOSITORY
from tests.rehearsals.container import CHECKOUT, Container, wait_until
from tests.servers import LOOPBACK

pytestmark = pytest.mark.rehearsal

MODELS = ["DLinear", "Lerp", "StationFill"]
MANUAL = (REPOSITORY / "docs/farm.md").read_text()


@pytest.fixture
def container(tmp_path):
    with Container(tmp_path) as container:
        yield container
        print(container.sh("sudo journalctl --unit 'gapfarm-*' --lines 60", check=False))


def set_up_the_host(container):
    section = MANUAL.partition("## A host without Docker")[2].replace("192.168.1.10", LOOPBACK)
    as_user, as_root = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    container.sh(as_user)
    container.sh(as_root, user="root")


def laptop(container, command):
    """The host's own installation serves, since it has no torch."""
    return container.sh(f"set -a; . ./farm.env; /opt/gapfarm/serve/bin/gapfarm {command}")


def sql(container, query):
    psql = f'. ./farm.env; psql -At "$GAPFARM_DATABASE_URL" -c "{query}"'
    return container.sh(psql, echo=False).split()


def unit(container, name, field):
    return container.sh(f"systemctl show --value --property {field} gapfarm-{name}", echo=False)


def submit(container, name, **keys):
    folder = container.root / CHECKOUT.lstrip("/") / name
    folder.mkdir()
    write_sweep(folder, name=name, **keys)
    laptop(container, f"run {name}/sweep.toml --detach")


def wait_for(container, sweep):
    """The models whose jobs are done, once no job waits or runs."""

    def settled():
        for name in ("serve", "worker"):
            assert unit(container, name, "ActiveState") == "active"
        states = sql(container, f"SELECT state FROM results WHERE sweep = '{sweep}'")
        return not {"queued", "running"} & set(states)

    wait_until(settled, f"{sweep} is over")
    done = f"SELECT model FROM results WHERE sweep = '{sweep}' AND state = 'done' AND ram_mb > 0"
    return sorted(sql(container, done))


def test_a_board_joins_works_upgrades_reboots_and_leaves(container):
    set_up_the_host(container)
    container.sh("cp farm.env board.env; echo GAPFARM_SYSFS_ROOT=/nowhere/sys >> board.env")
    assert "Joined." in container.sh("deploy/join.sh board.env -- --device cpu --name 'lab 1'")
    submit(container, "first", models=MODELS, epochs=2)
    assert wait_for(container, "first") == MODELS
    assert json.loads(laptop(container, "rank first --json"))["recommended"] in MODELS

    # The second join meets a job that would never end, and has the worker hand it back.
    submit(container, "endless", models=["DLinear"], epochs=1_000_000)
    attempts = "attempt_results JOIN results USING (job_id) WHERE sweep = 'endless'"
    outcomes = f"SELECT outcome FROM {attempts} ORDER BY started_at"
    wait_until(lambda: sql(container, outcomes) == ["running"], "the job runs")
    before = container.sh("readlink /opt/gapfarm/current")
    assert "Joined." in container.sh("deploy/join.sh")
    assert container.sh("cd /opt/gapfarm; echo env.*") != before
    assert sql(container, outcomes)[0] == "stopped"
    laptop(container, "cancel endless")

    container.shut_down()
    container.boot()
    submit(container, "rebooted", models=["Mean"])
    assert wait_for(container, "rebooted") == ["Mean"]
    assert [each["name"] for each in json.loads(laptop(container, "workers --json"))] == ["lab 1"]
    assert [unit(container, name, "NRestarts") for name in ("serve", "worker")] == ["0", "0"]

    [leave] = re.findall(r"\| Leave the farm \| `(.*?)`", MANUAL)
    container.sh(leave)
    state = [unit(container, "worker", each) for each in ("ActiveState", "UnitFileState", "Result")]
    assert state == ["inactive", "disabled", "success"]
    assert json.loads(laptop(container, "workers --json")) == []
    container.sh("sudo rm -r /etc/gapfarm /opt/gapfarm; python3 -c 'import torch'")


def test_make_demo_uses_the_boards_own_torch(container):
    printed = container.sh("GAPFARM_DEVICE=cpu make demo")
    assert "Recommended: " in printed
    torch = "-c 'import os, torch; print(os.path.realpath(torch.__file__))'"
    assert container.sh(f".venv/bin/python {torch}") == container.sh(f"python3 {torch}")
