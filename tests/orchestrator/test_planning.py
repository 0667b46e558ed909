"""What a sweep file turns into, and the mistakes that stop it before anything is queued."""

import numpy as np
import pytest

from gapfarm.models import catalogue
from gapfarm.store.database import Database
from gapfarm_orchestrator.planning.step import plan
from gapfarm_orchestrator.sweeps.presets import PRESETS
from gapfarm_orchestrator.sweeps.submission import Submission
from gapfarm_orchestrator.sweeps.sweep_file import read_sweep
from tests.commands import gapfarm, refusal, sql, weather, write_sweep

pytestmark = pytest.mark.usefixtures("empty_farm")

TWO = {"hill": weather(), "port": weather(seed=1)}
APART = {"hill": weather(), "port": weather(start="2025-01-01")}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"repeat": 3}, 'no key "repeat"; did you mean "repeats"?'),
        ({"models": ["Lerp", "SAIT"]}, 'models[1]: no model "SAIT"; did you mean "SAITS"?'),
        ({"preset": "edge64"}, 'did you mean "edge46"?'),
        ({"span": 21}, '"21" is not a duration'),
        ({"span": "65d"}, "longer than the record"),
        ({"stations": {"hill": weather(7)}, "gaps": {}}, "too short for its gaps"),
        ({"models": "Lerp", "tune": {"models": "TiDE"}}, "TiDE is not among the sweep's models"),
        ({"variables": ["rain"]}, 'station "hill": rain is absent'),
        ({"stations": {"hill": weather().assign(flux=1)}, "variables": "flux"}, "flux is constant"),
        (
            {"stations": {"hill": weather().assign(rain=np.nan)}, "variables": "rain"},
            "rain is empty",
        ),
        (
            {"stations": {"hill": weather(11)}, "preset": "edge46", "tune": {}},
            "4 d of validation blocks",
        ),
        (
            {"tune": {"space": {"DLinear": {"dmodel": [8]}}}},
            'no parameter "dmodel"; did you mean "d_model"?',
        ),
        ({"params": {"SAITS": {"d_model": 100}}}, "must equal n_heads × d_k"),
        ({"gaps": {"pattern": "outage"}}, 'did you mean "outages"?'),
        ({"gaps": {"rate": 0.1}}, "a rate needs a pattern"),
        ({"gaps": {"pattern": "cells", "rate": 5}}, "gaps[0].rate"),
        ({"gaps": {"pattern": "history"}}, "never had a gap"),
        ({"models": "NeighbourRegression"}, "set neighbours = true"),
        ({"neighbours": True}, "two stations or more"),
        ({"stations": TWO, "neighbours": True, "fit": {}}, "hidden values"),
        ({"stations": TWO, "fit": {"station": "prot"}}, 'did you mean "port"?'),
        (
            {"stations": APART, "fit": {}},
            '"hill" (2024-03-01 00:00:00 to 2024-03-20 23:00:00) and "port"',
        ),
        ({"stations": TWO | {"port": weather().tz_localize("UTC")}, "fit": {}}, "time_zone"),
        ({"acceptance": {"temp": {"tolerance": 1}}}, 'no variable "temp"'),
        ({"repeats": 10_000, "tune": {}}, "the limit is 1,000,000"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_mistake_gets_one_message_and_nothing_is_queued(tmp_path, keys, message):
    said = refusal("run", write_sweep(tmp_path, **keys), "--dry-run").splitlines()
    assert message in said[-1] and said[-1].startswith("gapfarm: ")
    assert sql("SELECT id FROM jobs") == []


def test_a_missing_file_is_named_with_its_nearest(tmp_path):
    assert "`gapfarm init` writes" in refusal("run", tmp_path / "none.toml")
    path = write_sweep(tmp_path)
    (tmp_path / "hill.csv").rename(tmp_path / "hills.csv")
    assert 'stations[0]: no file or stored station "hill.csv"; did you mean "hills.csv"' in refusal(
        "run", path
    )


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_init_writes_a_file_that_is_valid_as_it_stands_and_never_overwrites(tmp_path, preset):
    path = tmp_path / "coast.toml"
    gapfarm("init", "-o", path, *(["--preset", preset] if preset else []))
    assert (read_sweep(path).name, read_sweep(path).preset) == ("coast", preset)
    assert "exists" in refusal("init", "-o", path)


def test_the_preset_is_the_papers_protocol_and_the_defaults_are_safer(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('name = "a"\nstations = "a.csv"\n[tune]')
    plain = read_sweep(path)
    path.write_text('preset = "edge46"\n' + path.read_text())
    paper = read_sweep(path)
    assert (len(paper.models), paper.epochs, paper.batch_size, paper.seed) == (46, 50, 32, 42)
    assert (paper.step, paper.window, paper.stride, paper.tune.seed) == (900, 86_400, 21_600, 123)
    for spec, safer in ((paper, False), (plain, True)):
        assert (spec.repeats, spec.gaps[0].wind_together, spec.tune.pooled) == (
            1 + 2 * safer,
            safer,
            safer,
        )


@pytest.mark.parametrize(
    ("keys", "by_batch"),
    [
        ("", True),
        ('preset = "edge46"', False),
        ('preset = "edge46"\nparams.DLinear.d_model = 8', False),
        ('preset = "edge46"\nparams.edge46.batch_loader = true', True),
    ],
)
def test_the_papers_protocol_times_the_loader_of_pypots(tmp_path, keys, by_batch):
    (path := tmp_path / "a.toml").write_text(f'name = "a"\nstations = "a.csv"\n{keys}')
    spec, entries = read_sweep(path), map(catalogue.entry, catalogue.groups()["networks"])
    assert {spec.compact_params(entry).get("batch_loader") for entry in entries} == {by_batch, None}


def submission(folder, stations, **keys):
    return Submission.read(Database.open(), write_sweep(folder, stations, **keys))


def test_long_jobs_are_queued_first(tmp_path):
    made = submission(tmp_path, TWO, models=["Lerp", "TKAN", "DLinear"])
    with Database.open().planning_lock() as connection:
        order = [job.model for job in plan(connection, made.submit(connection)[0]).jobs]
    assert order == [None] * 2 + ["TKAN"] * 2 + ["DLinear"] * 2 + ["Lerp"] * 2


def test_different_steps_and_time_zones_are_aligned(tmp_path):
    fine = weather(step="10min").assign(
        air_temp=lambda frame: frame.index.day * 1.0 + frame.index.hour / 25
    )
    stations = {
        "utc": fine.iloc[::6].tz_localize("UTC"),
        "bogota": fine.tz_localize("UTC").tz_convert("America/Bogota"),
    }
    station = submission(tmp_path, stations, neighbours=True, variables="air_temp").stations["utc"]
    own, other = station["test"], station["neighbours of test"]
    assert (own.step_s, own.start) == (other.step_s, other.start)
    assert np.nanmax(np.abs(own.values - other.values)) < 0.07  # an hour's lag would give 0.11


def design(folder, letter, stations):
    keys = {"variables": ["air_temp", "rel_humidity"], "gaps": {"pattern": "cells"}}
    return submission(folder, stations, preset=f"cross-station-{letter}", **keys)


NETWORK = {name: weather(90, seed=seed) for seed, name in enumerate(["hill", "port", "town"])}


def test_design_c_doubles_the_training_of_a_on_the_same_targets(tmp_path):
    a, c = (design(tmp_path, letter, NETWORK).stations for letter in "ac")
    assert list(a) == list(c) == ["port", "town"]
    assert a["port"]["test"].digest == c["port"]["test"].digest
    assert [len(each) for each in (a["port"]["test"], a["port"]["train"], c["port"]["train"])] == [
        1200,
        960,
        1920,
    ]
    np.testing.assert_array_equal(c["port"]["train"].values[960:], a["port"]["train"].values)


def test_design_d_borrows_each_variable_by_correlations_that_no_scored_cell_enters(tmp_path):
    stations = {name: frame.copy() for name, frame in NETWORK.items()}
    stations["port"]["rel_humidity"] = weather(90, front=1).rel_humidity
    stations["town"]["air_temp"] = weather(90, front=1).air_temp
    stations["hill"].iloc[960:, 0] = stations["town"].air_temp.iloc[960:]  # in the study only
    made = design(tmp_path, "d", stations)
    assert made.spec.fit.composites["hill"] == {"air_temp": "port", "rel_humidity": "town"}
    lent = np.column_stack([stations["port"].air_temp, stations["town"].rel_humidity])
    np.testing.assert_allclose(made.stations["hill"]["train"].values, lent[960:1920])


def test_fitting_on_the_past_keeps_training_before_validation_before_the_test(tmp_path):
    made = submission(
        tmp_path, {"hill": weather(100)}, fit={"on": "past"}, tune={}, models="DLinear"
    )
    parts = made.stations["hill"]
    days = [(parts[part].start - parts["train"].start).days for part in ("validation", "test")]
    lengths = [len(parts[part]) // 24 for part in ("train", "validation", "test")]
    assert days == [80, 90] and lengths == [80, 10, 10]


def test_a_variable_that_is_constant_or_absent_at_one_station_is_left_out_there(tmp_path):
    wet = np.arange(480) % 50 == 0
    stations = {
        "wet": weather().assign(rain=1.0 * wet),
        "dry": weather(seed=1).assign(rain=0.0),
        "bare": weather(seed=2),
    }
    made = submission(tmp_path, stations, variables=["air_temp", "rain"], neighbours=True)
    found = {name: parts["test"].variables for name, parts in made.stations.items()}
    assert found == {"wet": ("air_temp", "rain"), "dry": ("air_temp",), "bare": ("air_temp",)}
    assert "dry: not scored, as absent or constant: rain" in made.notes


def test_a_span_is_one_period_for_all_the_stations_that_have_it_and_says_if_some_do_not(tmp_path):
    def lacking(frame, first, last):
        frame.loc[first:last, "air_temp"] = np.nan
        return frame

    stations = {
        "early": lacking(weather(90, start="2024-01-01"), "2024-02-20", "2024-02-20"),
        "late": lacking(weather(90, start="2024-02-01"), "2024-03-10", "2024-03-11"),
    }
    made = submission(tmp_path, stations, span="20d")
    starts = {parts["test"].start for parts in made.stations.values()}
    assert len(starts) == 1 and not any(note.startswith("span") for note in made.notes)
    made = submission(tmp_path, stations | {"old": weather(30, start="2020-01-01")}, span="20d")
    assert {made.stations[name]["test"].start for name in stations} == starts
    assert any("do not share one stretch" in note for note in made.notes)


def test_a_sweep_that_began_with_the_earlier_defaults_is_resumed_with_them(tmp_path):
    stations = {"hill": weather(step="10min")}
    began = submission(tmp_path, stations, models="Lerp", as_fill=False)
    assert (began.spec.step, began.spec.gaps[0].label) == (900, "2%+7d")
    with Database.open().planning_lock() as connection:
        began.submit(connection)
    assert submission(tmp_path, stations, models="Lerp").spec == began.spec
    anew = submission(tmp_path, stations, models="Lerp", as_fill=True)
    assert (anew.stations["hill"]["test"].step_s, anew.spec.gaps[0].label) == (600, "own")


def test_the_fills_of_a_filled_file_are_never_scored_as_truth(tmp_path):
    frame = weather()
    frame.iloc[100:130] = np.nan
    frame.to_csv(tmp_path / "raw.csv")
    path = write_sweep(tmp_path, models="Lerp")
    gapfarm("fill", tmp_path / "raw.csv", "-o", tmp_path / "hill.csv", "--model", "TimeOfDayMean")
    series = Submission.read(Database.open(), path).stations["hill"]["test"]
    assert np.flatnonzero(np.isnan(series.values).any(axis=1)).tolist() == list(range(100, 130))
