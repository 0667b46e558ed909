"""The laws that every record obeys, on generated cases. docs/architecture.md lists them."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gapfarm
from gapfarm.errors import InputError
from gapfarm_orchestrator.sweeps.submission import Submission
from gapfarm_orchestrator.web.stations import Selection, inspect_all
from gapfarm_orchestrator.web.uploads import Upload
from tests.commands import QUICK_GAPS
from tests.commands import gapfarm as command
from tests.conftest import PLUGINS
from tests.laws.spelling import HEADINGS, Spelling, spellings
from tests.laws.truth import (
    DAY,
    TIMES,
    assert_same,
    assert_true_total,
    instants,
    readings_in,
    truths,
)

MODEL = "Lerp"
FORMATS = st.sampled_from([".csv", ".xlsx", ".parquet", ".nc", "frame", "csv in pandas"])
CHECKS = {"skip_checks": ["stuck", "spike", "step", "offset", "blocked_gauge"]}
"""Made-up weather may trip these, and `test_quality.py` is where they are judged."""


def cases(number):
    return settings(max_examples=number * TIMES)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A farm with no workers."""
    return gapfarm.Farm(home=tmp_path_factory.mktemp("lab"))


def flags_of(options):
    """The same options on the command line."""
    words = []
    for key, value in options.items():
        words += [f"--{key.replace('_', '-')}", ",".join(value) if type(value) is list else value]
    return words


def output_of(data, kind, folder, **options):
    """A filled station, as someone who was given nothing but that one file would have it."""
    if kind == "frame":
        return gapfarm.fill(data, MODEL, **CHECKS, **options)
    written = Path(tempfile.mkdtemp(dir=folder)) / f"out{kind if kind[0] == '.' else '.csv'}"
    gapfarm.fill(data, MODEL, output=written, **CHECKS, **options)
    if kind == "csv in pandas":
        return pd.read_csv(written)
    return Path(shutil.copy(written, tempfile.mkdtemp(dir=folder)))


def assert_true_days(summary, spelling):
    truth, days = spelling.truth, summary.set_index("period")
    for name, column in (("air_temp", "air_temp_mean"), ("rain", "rain_total")):
        table = days[[column]].set_axis([name], axis=1).assign(**{f"{name}_flag": "observed"})
        if f"{name}_unit" in days:
            table[f"{name}_unit"] = days[f"{name}_unit"]
        found = readings_in(table.assign(timestamp=table.index), [name])[name].set_axis(days.index)
        expected = truth.by_day(name)
        if name == "rain" and spelling.counter:
            expected = expected[days.rain_filled_share[expected.index] == 0]
        np.testing.assert_allclose(found[expected.index], expected, atol=5e-3, err_msg=name)
    known = days.dropna(subset="air_temp_mean")
    assert (known.air_temp_min <= known.air_temp_mean + 1e-4).all()
    assert (known.air_temp_mean <= known.air_temp_max + 1e-4).all()


@cases(40)
@given(spellings(truths()))
def test_law_1_and_4_no_reading_is_lost_however_it_is_spelt(spelling):
    truth = spelling.truth
    with scratch() as folder:
        filled = gapfarm.fill(spelling.write(folder), MODEL, **spelling.options)
    assert_same(readings_in(filled, truth.variables), truth.readings, unknown=spelling.unknown)
    assert filled[list(truth.variables)].notna().all().all()
    if spelling.counter:
        assert_true_total(filled, truth)


@cases(25)
@given(spellings(truths()), st.sampled_from([MODEL, "TimeOfDayMean", PLUGINS / "line.py"]))
def test_law_4_days_are_the_stations_however_it_is_spelt(spelling, model):
    with scratch() as folder:
        options = CHECKS | spelling.options | {"index": ["wet_days:0.9", "degree_days:41F"]}
        days = gapfarm.summarise(spelling.write(folder), model, **options)
    assert_true_days(days, spelling)
    truth, days = spelling.truth, days.set_index("period")
    rain = truth.by_day("rain")[lambda each: days.rain_filled_share[each.index] == 0]
    assert days.wet_days[rain.index].tolist() == (rain >= 0.9).tolist()
    middle = (truth.by_day("air_temp", "min") + truth.by_day("air_temp", "max")) / 2
    np.testing.assert_allclose(
        days.degree_days[middle.index], 1.8 * (middle - 5).clip(0), atol=0.01
    )


@cases(10)
@given(spellings(truths(), counter=False), st.sampled_from([1, 2, 3, 40]))
def test_law_2_a_draw_of_a_longer_period_has_just_the_readings(spelling, days):
    """Forty days reach back into a season that the record has never seen."""
    truth = spelling.truth
    start = truth.weather.index[0].tz_localize(None) - pd.Timedelta(days=days)
    with scratch() as folder:
        drawn = gapfarm.draws(
            spelling.write(folder), 2, MODEL, start=start, **CHECKS, **spelling.options
        )
    last = drawn[drawn.draw == 2]
    assert last[list(truth.variables)].notna().all().all()
    found, added = gapfarm.read(last, **CHECKS), days * (DAY // pd.Timedelta(truth.step))
    assert found[list(truth.variables)][:added].isna().all().all()
    assert_same(found[added:], truth.sound, unknown=spelling.unknown)


@cases(10)
@given(spellings(truths(), counter=False), st.integers(0, 2**32))
def test_law_4_only_one_stations_files_are_joined(spelling, seed):
    other = replace(spelling, truth=spelling.truth.another(), seed=seed)
    with scratch() as folder, pytest.raises(InputError, match="two stations"):
        gapfarm.read([*spelling.write(folder), *other.write(folder, "valley")], **spelling.options)


@cases(25)
@given(spellings(truths(), files=1), st.lists(FORMATS, min_size=1, max_size=3), st.booleans())
def test_law_2_fills_stay_fills_and_readings_stay_readings(spelling, kinds, with_the_input):
    truth = spelling.truth
    with scratch() as folder:
        data, options = (files := spelling.write(folder)), spelling.options
        for kind in kinds:
            data, options = output_of(data, kind, folder, **options), {}
        if with_the_input and isinstance(data, Path):
            data, options = [data, *files], spelling.options
        assert_same(gapfarm.read(data, **CHECKS, **options), truth.sound, unknown=spelling.unknown)
        again = gapfarm.fill(data, MODEL, **CHECKS, **options)
        valid = gapfarm.inspect(data, **CHECKS, **options).variables["air_temp"].valid
    assert_same(readings_in(again, truth.variables), truth.readings, unknown=spelling.unknown)
    assert valid == truth.sound.air_temp.count()


@cases(30)
@given(spellings(truths(), files=1), FORMATS, st.booleans())
def test_law_5_an_output_means_what_its_input_meant(spelling, kind, repeats_the_options):
    truth, options = spelling.truth, spelling.options if repeats_the_options else {}
    with scratch() as folder:
        output = output_of(spelling.write(folder), kind, folder, **spelling.options)
        assert_true_days(gapfarm.summarise(output, MODEL, **CHECKS, **options), spelling)
        again = gapfarm.fill(output, MODEL, **CHECKS, **options)
    assert instants(again.timestamp).tolist() == instants(truth.weather.index).tolist()
    assert again.get("air_temp_unit", ["degC"])[0] == spelling.unit("air_temp")


@cases(10)
@given(spellings(truths(step="1h", averaged=False), files=1, clock="utc"), FORMATS)
def test_law_5_a_zone_that_is_stated_only_later_gives_the_same_days(spelling, kind):
    with scratch() as folder:
        output = output_of(spelling.write(folder), kind, folder)
        assert_true_days(gapfarm.summarise(output, MODEL, **CHECKS, **spelling.options), spelling)


@cases(8)
@given(spellings(truths(faulty=False), files=1, counter=False), FORMATS)
def test_law_5_a_variable_that_is_only_carried_along_keeps_its_meaning(spelling, kind):
    with scratch() as folder:
        options = spelling.options | {"variables": ["air_temp"]}
        found = gapfarm.read(output_of(spelling.write(folder), kind, folder, **options), **CHECKS)
    assert_same(found, spelling.truth.sound)


def by_python(path, options, marks, lab):
    return gapfarm.read(path, marks=marks, **options)


def by_command_line(path, options, marks, lab):
    output = path.with_name("out.csv")
    command("fill", path, "-o", output, "--model", MODEL, "--marks", marks, *flags_of(options))
    return gapfarm.read(output, **CHECKS)


def by_stored_station(path, options, marks, lab):
    """The zone is stated only when the station is used."""
    [(name, stored)] = lab.add_stations(path, replace=True).items()
    assert name == "ridge"
    return gapfarm.fill_network({name: stored, "valley": stored}, MODEL, marks=marks, **options)[
        name
    ]


def by_network(path, options, marks, lab):
    other = shutil.copy(path, path.with_name(path.name.replace("ridge", "valley")))
    return gapfarm.fill_network([other, path], MODEL, marks=marks, **options)["ridge"]


def by_sweep(path, options, marks, lab):
    record = swept(lab, [path], marks=str(marks), **options)["ridge"]
    stamps = pd.to_datetime(record.times - (record.utc_offset_s or 0), unit="s")
    values = {name: column.values for name, column in record.columns.items()}
    return pd.DataFrame(values, stamps.tz_localize("UTC") if "time_zone" in options else stamps)


def swept(lab, stations, **keys):
    """The records that a sweep would store."""
    sweep = {"name": "laws", "stations": stations, "models": [MODEL], "gaps": QUICK_GAPS}
    return Submission.read(lab.db, sweep | {"variables": ["air_temp"]} | keys).records


@pytest.mark.parametrize(
    "route", [by_python, by_command_line, by_stored_station, by_network, by_sweep]
)
@cases(5)
@given(spelling=spellings(truths(step="1h", days=12), files=1), row=st.data())
def test_law_3_the_route_does_not_matter(lab, one_process, spelling, route, row):
    """One reading is marked as bad, by the station's name."""
    truth, expected = spelling.truth, spelling.truth.sound
    # A mark is on the file's clock, and no station is stored with an hour that comes twice.
    is_local = spelling.clock != "offsets" and expected.index.tz_localize(None).is_unique
    spelling = replace(spelling, clock="local" if is_local else "offsets")
    once = expected.index[~expected.index.tz_localize(None).duplicated(keep=False)]
    marked = row.draw(st.sampled_from(once.tolist()))
    expected.loc[marked, "air_temp"] = np.nan
    stamp = marked.strftime("%Y-%m-%d %H:%M")
    options = CHECKS | ({"time_zone": truth.zone} if truth.zone else {})
    with scratch() as folder:
        marks = folder / "marks.csv"
        marks.write_text(f"station,start,end,variable,mark\nridge,{stamp},{stamp},air_temp,bad\n")
        found = route(spelling.write(folder)[0], options, marks, lab)
    found = gapfarm.read(found, **CHECKS).reindex(expected.index)
    assert_same(found, expected, unknown=spelling.unknown)


@pytest.fixture(scope="module")
def one_process():
    """A network is filled in this process, which saves starting others."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@cases(4)
@given(spelling=spellings(truths(step="1h", faulty=False), files=1), was_filled=st.booleans())
def test_law_3_the_page_and_inspect_count_the_true_readings(lab, spelling, was_filled):
    with scratch() as folder, scratch() as uploads:
        [path] = spelling.write(folder)
        if was_filled:
            path = output_of(path, ".csv", folder, **spelling.options)
        upload = Upload(Path(shutil.copy(path, uploads)), serial=0)
        address = {f"{key}@{path.name}": text for key, text in spelling.options.items()}
        [reading] = inspect_all(lab, Selection.of([upload], address)).readings.values()
        [page] = reading.summaries.values()
        said = json.loads(command("inspect", path, "--json", *flags_of(spelling.options)).out)
    for found in (vars(page.variables["air_temp"]), said["variables"]["air_temp"]):
        assert (
            found["valid"] + sum(found["flagged"].values()) == spelling.truth.sound.air_temp.count()
        )


@cases(15)
@given(
    truth=truths(step="1h", days=12, zone="UTC", averaged=False, faulty=False),
    seed=st.integers(0, 2**32),
    together=st.sampled_from(["sweep", "network", "stored", "one station"]),
)
def test_law_7_one_files_options_do_not_overrule_what_another_states(
    lab, one_process, truth, seed, together
):
    """The ridge's file states its units and its zone. The options are for a file that does not."""
    stating = (
        Spelling(truth, seed, counter=False).table().rename(columns={"timestamp": "time (UTC)"})
    )
    silent = truth.logged[["air_temp"]].tz_convert("Etc/GMT+7").tz_localize(None) * 1.8 + 32
    options = {"units": {"air_temp": "degF"}, "time_zone": "UTC-07:00"}
    with scratch() as folder:
        paths = [folder / "ridge.csv", folder / "valley.csv"]
        stating.to_csv(paths[0], index=False)
        silent.set_axis([HEADINGS["air_temp"]], axis=1).to_csv(paths[1])
        if together == "sweep":
            stations = swept(lab, paths, **options).values()
        elif together == "network":
            stations = gapfarm.fill_network(paths, MODEL, **options, **CHECKS).values()
        elif together == "stored":
            stations = lab.add_stations(paths, replace=True, **options).values()
        else:
            stations = lab.add_stations(paths, name="both", replace=True, **options).values()
    for station in stations:
        found = gapfarm.read(station, **CHECKS).reindex(truth.weather.index)
        assert_same(found, truth.sound[["air_temp"]])
