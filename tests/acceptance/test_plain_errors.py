"""What goes wrong on a user's own machine gives one message and exit 2."""

import subprocess
import zipfile

import pytest

from tests.commands import QUICK_GAPS, gapfarm, refusal, sql, start, weather, write_sweep
from tests.farm import until


@pytest.fixture
def hill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weather(3).to_csv("hill.csv")
    return "hill.csv"


def test_a_disk_that_fills_during_an_embedded_run_ends_it(toys, tmp_path, small_disk, monkeypatch):
    disk = small_disk("size=4m")
    monkeypatch.setenv("GAPFARM_HOME", str(disk / "home"))
    params = {"Sleeper": {"seconds": 0.5}}
    path = write_sweep(tmp_path, models="Sleeper", gaps=QUICK_GAPS, params=params, repeats=30)
    gapfarm("migrate")
    run = start("run", path, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL)
    until(lambda: sql("SELECT job_id FROM results WHERE state = 'done'"))
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(2**22))
    said = run.communicate(timeout=90)[1]
    assert run.returncode == 2 and "Traceback" not in said
    assert "is full" in said.splitlines()[-1]


@pytest.mark.parametrize("used_before", [False, True])
def test_a_read_only_home_is_named(toys, tmp_path, small_disk, monkeypatch, used_before):
    disk = small_disk("size=4m")
    monkeypatch.setenv("GAPFARM_HOME", str(disk / "home"))
    if used_before:
        gapfarm("migrate")
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    [said] = refusal("run", write_sweep(tmp_path, models="Zero")).splitlines()
    assert str(disk / "home") in said


def test_a_read_only_output_is_refused_before_the_work(hill, small_disk, monkeypatch):
    disk = small_disk("ro")
    monkeypatch.setattr("gapfarm.jobs.ModelConfig.build", lambda *_: pytest.fail("it trained"))
    for command in (["fill", hill], ["export", hill], ["init", hill], ["demo"]):
        name = {"fill": "x.csv", "demo": "x.html"}.get(command[0], "x.zip")
        assert "read-only" in refusal(*command, "-o", disk / name)


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "gapfarm.db").write_bytes(b"not a database" * 100)
    assert "gapfarm.db: file is not a database" in refusal("status")


def swapped(path, member, data):
    with zipfile.ZipFile(path) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()} | {member: data}
    with zipfile.ZipFile("swapped.zip", "w") as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)
    return "swapped.zip"


@pytest.mark.parametrize(
    ("model", "other"),
    [("StationFill", "TimeOfDayMean"), ("TimeOfDayMean", "StationFill"), ("DLinear", "FITS")],
)
def test_a_bundle_with_damaged_or_another_models_weights_is_refused(hill, model, other):
    for name in (model, other):
        brief = ["--param", "epochs=1"] if name in ("DLinear", "FITS") else []
        gapfarm("export", hill, "-o", f"{name}.zip", "--model", name, *brief)
    own, foreign = (zipfile.ZipFile(f"{name}.zip").read("model.npz") for name in (model, other))
    for weights in (foreign, own[: len(own) // 2], b""):
        bundle = swapped(f"{model}.zip", "model.npz", weights)
        assert "damaged" in refusal("fill", hill, "--bundle", bundle, "-o", "out.csv")
    for about in (b"[" * 100_000, b"[]", b"\xff"):
        bundle = swapped(f"{model}.zip", "bundle.json", about)
        assert "damaged" in refusal("fill", hill, "--bundle", bundle, "-o", "out.csv")


@pytest.mark.parametrize(("window", "message"), [("100000w", "too long"), ("5000w", "the limit")])
def test_an_absurd_window_is_refused(hill, tmp_path, window, message):
    options = ["-o", "out.csv", "--model", "DLinear", "--window", window]
    assert message in refusal("fill", hill, *options)
    assert message in refusal("run", write_sweep(tmp_path, window=window), "--dry-run")


@pytest.mark.parametrize("depth", [150, 380, 5000])
@pytest.mark.parametrize("form", ["list", "table", "dotted"])
def test_a_deeply_nested_sweep_file_is_refused(tmp_path, depth, form):
    path = write_sweep(tmp_path, models="DLinear", preset="edge46")
    line = {
        "list": "params.DLinear.epochs = " + "[" * depth + "]" * depth,
        "table": "tune = " + "{a = " * depth + "1" + "}" * depth,
        "dotted": "params.DLinear.epochs" + ".a" * depth + " = 1",
    }[form]
    path.write_text(f"{path.read_text()}{line}\n")
    [said] = refusal("run", path, "--dry-run").splitlines()
    assert "sweep.toml" in said


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://farm:hunter2@127.0.0.1:9/farm?sslmod=require", '"sslmod"'),
        ("postgresql://farm:hunter2@127.0.0.1:9/farm?connect_timeout=soon", "connect_timeout"),
        ("postgresql://farm:hunter2@127.0.0.1:9/farm?plugin=none", "plugin"),
        ("sqlite:///farm.db?timeout=soon", "soon"),
    ],
)
def test_an_unknown_option_in_a_database_url_is_named(hill, monkeypatch, url, message):
    monkeypatch.setenv("GAPFARM_DATABASE_URL", url)
    [said] = refusal("status").splitlines()
    assert message in said and "GAPFARM_DATABASE_URL" in said and "hunter2" not in said


def test_an_unknown_option_in_a_broker_url_is_named(farm, tmp_path):
    with pytest.MonkeyPatch.context() as patch:  # Undone after the farm, it would restore its URL.
        patch.setenv("GAPFARM_BROKER_URL", farm.redis.url + "?patience=5")
        said = refusal("run", write_sweep(tmp_path, models="Zero"), "--detach")
    assert "GAPFARM_BROKER_URL" in said and "patience" in said
