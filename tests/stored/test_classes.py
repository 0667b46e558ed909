"""Boards that rejoin a class of schema 0001, which did not say its module.

The stored farm's workers are made Orin Nanos, with the rows that gapfarm 0.1.0 wrote for one.
"""

import gzip
import hashlib
import json
from importlib.metadata import version

import psycopg
import pytest
from psycopg.types.json import Jsonb

from gapfarm_worker.isolation.kernel import default_limit_mb
from tests.commands import gapfarm, results, sql
from tests.farm import finished, until
from tests.stored.test_postgresql import ANSWERS, SAMPLE
from tests.worker.boards import ORIN_NANO_4GB, ORIN_NANO_8GB, orin_nano, write

FACTS = {
    "board": "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super",
    "power_mode": "25W",
    "device": "cpu",
    "threads": 1,
    "meter": None,
    "torch": version("torch"),
    "pypots": version("pypots"),
}
DIGEST = hashlib.sha256(json.dumps(FACTS, sort_keys=True).encode()).hexdigest()
DERIVED = f"orin-nano-25w-{DIGEST[:6]}"


@pytest.fixture
def upgraded(farm, monkeypatch):
    """Call it with the class's name, and with SQL for anything else that its past held."""

    def upgrade(name, history="SELECT 1"):
        url = farm.postgres.new_database()
        dump = gzip.decompress((SAMPLE / "postgresql.sql.gz").read_bytes()).decode()
        with psycopg.connect(url) as connection:
            connection.execute(dump.replace("'bench'", f"'{name}'").replace('"bench"', f'"{name}"'))
        board = {"l4t": "36.4.3", "jetpack": "6.2", "memory_limit_mb": default_limit_mb()}
        with psycopg.connect(url) as connection:
            connection.execute("UPDATE hardware_classes SET facts = %s", [Jsonb(FACTS)])
            connection.execute("UPDATE workers SET board = board || %s", [Jsonb(board)])
            connection.execute(history)
        farm.settings["GAPFARM_DATABASE_URL"] = url
        monkeypatch.setenv("GAPFARM_DATABASE_URL", url)
        gapfarm("migrate")

    return upgrade


def start(farm, name, *options, module=ORIN_NANO_8GB, l4t="4.3", torch=False):
    """It has no power sensor, and so no idle power to wait for."""
    board = orin_nano(farm.folder / name, module)
    (board.sys / "class/hwmon/hwmon1/name").unlink()
    write(board.root / "etc/nv_tegra_release", f"# R36 (release), REVISION: {l4t}")
    options = ("--device=cpu", *options)
    return farm.worker(name, *options, torch=torch, GAPFARM_SYSFS_ROOT=str(board.sys))


def classes():
    return {each["name"]: each["hardware"] for each in gapfarm("workers", "--json").json}


def test_a_sweep_in_progress_finishes_on_the_first_module_to_return(farm, upgraded):
    upgraded(DERIVED)
    waiting = {row["job_id"] for row in results("ongoing") if row["state"] == "queued"}
    start(farm, "large", torch=True)
    farm.wait_for("large")
    start(farm, "small", module=ORIN_NANO_4GB)
    farm.wait_for("small")
    farm.serve()
    rows = finished("ongoing", 300, reruns=True)
    assert {(row["state"], row["hardware"]) for row in rows} == {("done", DERIVED)}
    assert {row["worker"] for row in rows if row["job_id"] in waiting} == {"large"}
    start(farm, "twin")
    farm.wait_for("twin")
    assert classes()["large"] == classes()["twin"] == DERIVED != classes()["small"]
    pick = gapfarm("rank", "coast", "--json").json["recommended"]
    assert pick == ANSWERS["coast"]["rank"]["recommended"]
    assert not sql("SELECT * FROM attempt_results WHERE disturbed LIKE '%other hardware%'")


def test_a_named_class_that_had_pooled_two_sizes_keeps_one_and_refuses_the_other(farm, upgraded):
    upgraded(
        "bench",
        """INSERT INTO workers (id, name, host, hardware, versions, board, draining, started_at,
            alive_until)
        SELECT 0, 'half', 'h', hardware, versions, board || jsonb_build_object('memory_limit_mb',
            (board ->> 'memory_limit_mb')::float / 2), false, 0, 0 FROM workers LIMIT 1;
        UPDATE attempts SET worker_id = 0
        WHERE job_id IN (SELECT id FROM jobs WHERE model = 'Median' OR kind = 'mask')""",
    )
    assert start(farm, "reflashed", "--hardware=bench", l4t="5.0").wait(90) == 2
    assert "l4t 36.5.0" in farm.log("reflashed") and "l4t 36.4.3" in farm.log("reflashed")
    gapfarm("pause", "ongoing")
    start(farm, "large", "--hardware=bench")
    until(lambda: classes() == {"large": "bench"})
    assert start(farm, "small", "--hardware=bench", module=ORIN_NANO_4GB).wait(90) == 2
    assert "module is p3767-0004 here and p3767-0005 there" in farm.log("small")

    marked = sql("SELECT model FROM attempt_results WHERE disturbed LIKE '%on other hardware'")
    assert {row["model"] for row in marked} == {"Median"}
    assert gapfarm("rank", "withdrawn", "--json").json["recommended"]
