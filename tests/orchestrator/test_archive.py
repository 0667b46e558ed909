"""Handing a sweep over. tests/stored has a real one, which is also run again."""

import hashlib
import json
import zipfile
from dataclasses import asdict, replace

import numpy as np
import pytest
import tomli
from sqlalchemy import func, select

import gapfarm as library
from gapfarm.arrays import pack
from gapfarm.data.series import Series
from gapfarm.errors import InputError
from gapfarm.store import tables
from gapfarm.store.sweeps import TABLES
from gapfarm_orchestrator.sweeps import archive
from tests.commands import gapfarm, refusal
from tests.core.store.conftest import db  # noqa: F401
from tests.core.store.rows import add_job
from tests.mcdm.sweeps import FACTS, MadeSweep

pytestmark = pytest.mark.usefixtures("empty_farm")

SMALL = {"repeats": 2, "rows": 200, "block": 20}


def on_two_boards(db, name, slowness):  # noqa: F811
    made = MadeSweep(db, ["Zug", "abbey"], name=name, **SMALL)
    made.join("one", reference_s=1)
    made.join("two", reference_s=slowness)
    made.add("Mean", 0.8, power_w=5)
    made.add("Net", lambda *case: 0.5 + case[2] / 7, worker="two", fit_s=30, power_w=7)
    made.add("Net", 0.4, role="tuned", worker="two", fit_s=40, power_w=7)
    return made


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A sweep beside another, whose rows must stay behind."""
    farm = library.Farm(home=tmp_path_factory.mktemp("source"))
    MadeSweep(farm.db, ["secret"], name="other", rows=150).add("Private", 0.1)
    on_two_boards(farm.db, "coast", slowness=2).change(submitter="ann@laptop", source="/home/ann")
    return farm.sweep("coast")


@pytest.fixture(scope="module")
def file(source, tmp_path_factory):
    return source.archive(tmp_path_factory.mktemp("archive") / "coast.zip")


def counts(farm):
    with farm.db.read() as connection:
        return {t.name: connection.scalar(select(func.count()).select_from(t)) for t in TABLES}


def rewritten(file, path, change, *, sealed=True):
    """With `sealed`, its hashes are brought up to date, as by a faulty program."""
    with zipfile.ZipFile(file) as old:
        members = {name: old.read(name) for name in old.namelist()}
    about = json.loads(members.pop("archive.json"))
    change(members, about)
    if sealed:
        about["sha256"] = {n: hashlib.sha256(members[n]).hexdigest() for n in about["sha256"]}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name, data in (members | {"archive.json": json.dumps(about)}).items():
            new.writestr(name, data)
    return path


def last_row(table, **columns):
    def change(members, about):
        *rows, last = members[f"tables/{table}.jsonl"].splitlines()
        last = json.dumps(json.loads(last) | columns).encode()
        members[f"tables/{table}.jsonl"] = b"\n".join([*rows, last])

    return change


def test_a_reviewer_can_read_it_and_finds_nothing_of_other_sweeps_or_of_its_owner(file):
    with zipfile.ZipFile(file) as members:
        assert tomli.loads(members.read("sweep.toml").decode())["repeats"] == 2
        assert json.loads(members.read("archive.json"))["gapfarm"] == library.version()
        assert len(members.read("results.csv").splitlines()) == 1 + 3 * 4
        assert len(members.read("tables/series.jsonl").splitlines()) == 2
        whole = b"".join(map(members.read, members.namelist()))
    assert not any(word in whole for word in (b"secret", b"Private", b"ann@", b"/home/ann"))


def test_it_ranks_the_same_beside_namesakes_of_its_boards_and_moves_none_of_theirs(
    db,  # noqa: F811
    source,
    file,
    tmp_path,
):
    on_two_boards(db, "local", slowness=5)
    farm = library.Farm()
    before = farm.sweep("local").rank().to_dict()
    assert "coast: imported" in gapfarm("import", file).out
    assert farm.sweep("local").rank().to_dict() == before
    assert farm.sweep("coast").rank().to_dict() == source.rank().to_dict()
    assert farm.sweep("coast").status().state == "finished" and farm.workers().empty

    onward = library.Farm(home=tmp_path / "third")
    onward.import_sweep(farm.sweep("coast").archive(tmp_path / "onward.zip"))
    assert onward.sweep("coast").rank().to_dict() == source.rank().to_dict()
    farm.sweep("coast").delete()
    assert farm.sweep("local").rank().to_dict() == before


def test_a_name_that_is_taken_is_refused_and_another_can_be_given(file):
    farm = library.Farm()
    farm.import_sweep(file)
    before = counts(farm)
    assert 'already has a sweep "coast"' in refusal("import", file) and counts(farm) == before
    assert "printable" in refusal("import", file, "--name", " ")
    gapfarm("import", file, "--name", "theirs")
    assert gapfarm("rank", "theirs", "--json").json["source"] == "theirs"


def test_a_class_whose_name_stands_for_other_hardware_here_is_kept_apart(file):
    farm = library.Farm()
    with farm.db.write() as connection:
        facts = asdict(replace(FACTS, power_mode="7W"))
        connection.execute(tables.hardware_classes.insert(), {"name": "orin", "facts": facts})
    sweep = farm.import_sweep(file)
    assert '"orin-2" here' in sweep.receipt.notes[1]
    assert set(sweep.results().hardware) == set(sweep.results().ran_on) == {"orin-2"}
    assert sweep.rank().to_dict()["boards"]["offsets"].keys() == {"one", "two"}


def test_an_unfinished_sweep_arrives_paused_with_nothing_running_and_all_that_it_needs(tmp_path):
    made = MadeSweep(library.Farm(home=tmp_path / "source").db, **SMALL)
    made.add("Net", 0.5, state="running")
    with made.db.write() as connection:
        job_id = connection.scalar(select(func.max(tables.jobs.c.id)))
        attempt = {"job_id": job_id, "number": 1, "worker_id": 1, "started_at": 0}
        connection.execute(tables.attempts.insert(), attempt)
        connection.execute(tables.workers.update().values(alive_until=1e12))
        fit = add_job(connection, kind="fit", state="done", series=made.series["hill"].digest)
        connection.execute(tables.needs.insert().values(job_id=job_id, role="fit", source_id=fit))
    farm = library.Farm()
    sweep = farm.import_sweep(library.Sweep(made.db, "made").archive(tmp_path / "made.zip"))
    assert sweep.status().state == "paused" and "paused" in sweep.receipt.notes[-1]
    assert set(sweep.results().state) == {"queued"} and farm.workers().empty
    assert farm.sql("SELECT outcome FROM attempt_results").outcome.tolist() == ["stopped"]
    assert sweep.results().fit_job_id.count() == 1


def another_series(members, about):
    """It would be given to any later sweep whose series has that digest."""
    row = json.loads(members["tables/series.jsonl"].splitlines()[-1])
    series = Series.from_bytes(members[f"blobs/{row['data']}"])
    data = replace(series, values=series.values + 1).to_bytes()
    members[f"blobs/{hashlib.sha256(data).hexdigest()}"] = data
    last_row("series", data=hashlib.sha256(data).hexdigest())(members, about)


@pytest.mark.parametrize(
    ("change", "sealed", "message"),
    [
        (lambda members, _: members.pop(max(n for n in members if "blobs" in n)), True, "damaged"),
        (lambda members, _: members.pop("tables/needs.jsonl"), False, "damaged"),
        (last_row("attempts", mae=0.001), False, "damaged"),
        (last_row("attempts", mae="low"), True, "damaged"),
        (last_row("variable_scores", job_id=10**6), True, "damaged"),
        (last_row("variable_scores", variable="air_temp"), True, "damaged"),
        (another_series, True, "damaged"),
        (last_row("series", rows=0), True, "damaged"),
        (last_row("jobs", work=float("inf")), True, "damaged"),
        (lambda _, about: about.update(format=archive.FORMAT + 1, more=1), True, "later gapfarm"),
        (lambda _, about: about.update(schema_revision="9999"), True, "later gapfarm"),
    ],
)
def test_a_damaged_or_newer_one_leaves_nothing_behind(file, tmp_path, change, sealed, message):
    farm = library.Farm()
    with pytest.raises(InputError, match=message):
        farm.import_sweep(rewritten(file, tmp_path / "bad.zip", change, sealed=sealed))
    assert not any(counts(farm).values())


def test_a_cut_oversized_or_absent_file_is_refused(file, tmp_path, monkeypatch):
    (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-2000])
    assert "damaged" in refusal("import", tmp_path / "cut.zip")
    assert "No such file" in refusal("import", tmp_path / "absent.zip")
    monkeypatch.setattr(archive, "MAX_BYTES", file.stat().st_size)
    assert "may unpack to" in refusal("import", file)


def test_a_column_that_is_newer_than_the_archive_takes_its_default(file, tmp_path):
    def without_remeasures(members, about):
        rows = members["tables/jobs.jsonl"]
        assert b'"remeasures": 0, ' in rows
        members["tables/jobs.jsonl"] = rows.replace(b'"remeasures": 0, ', b"")

    older = rewritten(file, tmp_path / "older.zip", without_remeasures)
    assert library.Farm().import_sweep(older).rank().recommended == "Net"


@pytest.mark.parametrize("packed", [False, True])
def test_a_small_archive_of_a_great_many_zeros_is_refused(file, tmp_path, monkeypatch, packed):
    monkeypatch.setattr("gapfarm.data.limits.ALWAYS_UNPACKED_BYTES", 2**20)
    zeros = pack(np.zeros(file.stat().st_size * 20)) if packed else bytes(2**23)

    def add_zeros(members, about):
        members[f"blobs/{hashlib.sha256(zeros).hexdigest()}"] = zeros
        last_row("artifacts", data=hashlib.sha256(zeros).hexdigest())(members, about)

    assert "may unpack to" in refusal("import", rewritten(file, tmp_path / "zeros.zip", add_zeros))
