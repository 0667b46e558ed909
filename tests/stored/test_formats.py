"""What each released format stored must go on opening. These files are never written again."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import gapfarm as library
from gapfarm.filling.bundle import FORMAT
from gapfarm.models import catalogue
from gapfarm.store.schema import REVISION
from gapfarm_orchestrator.planning.planner import Planner
from tests.commands import gapfarm

HERE = Path(__file__).parent


def test_the_formats_of_this_release_have_their_samples():
    assert (HERE / f"schema-{REVISION}").is_dir() and (HERE / f"bundle-{FORMAT}").is_dir()


@pytest.mark.parametrize("sample", sorted(HERE.glob("schema-*")), ids=lambda path: path.name)
def test_a_stored_database_keeps_its_results_stations_and_ranking(sample, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "gapfarm.db").write_bytes(gzip.decompress((sample / "gapfarm.db.gz").read_bytes()))
    expected = pd.read_csv(sample / "results.csv")
    found = library.results("coast")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert gapfarm("rank", "coast", "--json").json["recommended"] == "Lerp"
    assert "hill" in gapfarm("data", "list").out
    gapfarm("fill", "--sweep", "coast", "-o", tmp_path / "filled")
    assert len(pd.read_csv(tmp_path / "filled" / "hill-filled.csv")) == 240


def test_a_sweep_that_waited_for_the_first_stationfill_goes_on_with_todays(tmp_path):
    (home := tmp_path / "home").mkdir()
    stored = gzip.decompress((HERE / "schema-0001" / "gapfarm.db.gz").read_bytes())
    (home / "gapfarm.db").write_bytes(stored)
    with closing(sqlite3.connect(home / "gapfarm.db")) as connection, connection:
        own = "SELECT id FROM jobs WHERE model = 'StationFill'"
        connection.execute(f"DELETE FROM attempts WHERE job_id IN ({own})")
        connection.execute(f"UPDATE jobs SET state = 'queued', attempts = 0 WHERE id IN ({own})")
    farm = library.Farm()
    Planner(farm.db).advance_all()
    wanted = farm.sql(
        "SELECT DISTINCT requirement FROM jobs WHERE state = 'queued' AND place IS NOT NULL"
    )
    revision = catalogue.entry("StationFill").revision
    assert wanted.requirement.tolist() == [f"StationFill revision {revision}"] and revision > 1
    assert farm.sweep("coast").status().problems == []


def test_a_sweep_that_was_to_run_stationfill_2_keeps_its_other_jobs_and_goes_on(tmp_path):
    (home := tmp_path / "home").mkdir()
    stored = gzip.decompress((HERE / "schema-0002" / "gapfarm.db.gz").read_bytes())
    (home / "gapfarm.db").write_bytes(stored)
    with closing(sqlite3.connect(home / "gapfarm.db")) as connection, connection:
        connection.execute(
            """UPDATE sweeps SET planned = false,
            revisions = json_set(revisions, '$.StationFill', 2),
            spec = json_set(spec, '$.models[#]', 'StationFill')"""
        )
    farm = library.Farm()
    Planner(farm.db).advance_all()
    queued = farm.sql("SELECT DISTINCT requirement FROM jobs WHERE state = 'queued'")
    revision = catalogue.entry("StationFill").revision
    assert queued.requirement.tolist() == [f"StationFill revision {revision}"] and revision > 2
    assert farm.sweep("coast").status().problems == []


@pytest.mark.parametrize(
    "bundle", sorted(HERE.glob("bundle-*/*.zip")), ids=lambda path: str(path.relative_to(HERE))
)
def test_a_stored_bundle_fills_as_it_did(bundle):
    record = pd.read_csv(bundle.with_name("record.csv"), index_col=0, parse_dates=True)
    filled = library.fill(record, bundle=bundle).air_temp[record.air_temp.isna().to_numpy()]
    expected = pd.read_csv(bundle.with_name("fills.csv"))[bundle.stem]
    # Another version of a library can tip the last digit.
    assert filled.tolist() == pytest.approx(expected.tolist(), abs=0.011)
