"""Models in one file: how a file is read, what each kind computes, and how mistakes are told."""

import ast
import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import gapfarm as library
from gapfarm.errors import InputError
from gapfarm.jobs import FitJob
from gapfarm.models.own.file import ModelFile, NotPlain, Syntax
from gapfarm_orchestrator.sweeps.sweep_file import parse_sweep
from tests.commands import gapfarm, refusal, weather
from tests.manual.workspace import GAP, read_filled, ridge, write_model_files

LINE = "def fill(frame, most=99):\n    return frame.interpolate(limit=most).bfill().fillna(0.0)\n"
NETWORK = """import torch
class Network(torch.nn.Module):
    def __init__(self, n_features, fails_at=0):
        super().__init__()
        self.layer, self.calls, self.fails_at = torch.nn.LazyLinear(n_features), 0, fails_at
    def forward(self, windows, mask):
        self.calls += 1
        assert self.calls != self.fails_at, "too many"
        return self.layer(windows)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ridge().to_csv("ridge.csv")


def write(source, name="mine.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(source)
    return name


def entry(source):
    return ModelFile.read(Path(write(source))).entry


def sweep(**keys):
    return parse_sweep({"name": "trial", "stations": "ridge.csv", **keys}, Path())


@pytest.mark.parametrize("name", ["daily", "trees", "nearest", "gapnet", "yesterday"])
def test_each_example_of_the_guide_passes_the_check(name):
    write_model_files(Path())
    found = gapfarm("models", f"{name}.py", "--json").json
    assert found["ok"] and [each["problem"] for each in found["checks"]][:4] == [None] * 4
    assert found["source_hash"] == hashlib.sha256(Path(f"{name}.py").read_bytes()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("body", "law", "problem"),
    [
        ("return frame.fillna(0) + 1", "fills every gap", "line 2: fill changed readings"),
        ("return frame.ffill()", "fills every gap", "line 2: fill left cells empty"),
        ("frame.fillna(0, inplace=True)", "fills every gap", "gave NoneType"),
        ("return frame['snow']", "fills every gap", "mine.py, line 3: KeyError: 'snow'"),
        ("raise SystemExit(0)", "fills every gap", "mine.py, line 3: SystemExit"),
        ("import no_such_library", "fills every gap", "line 3: it needs no_such_library"),
        ("return frame.fillna(np.random.default_rng().random())", "same seed", "fills differ"),
        ("return frame.fillna(frame.mean())", "no reading", "336 of rel_humidity"),
    ],
)
def test_the_check_finds_each_broken_law(body, law, problem):
    write(f"import numpy as np\ndef fill(frame):\n    {body}\n")
    said = gapfarm("models", "mine.py", "--json", expect=2)
    [broken] = [each for each in said.json["checks"] if each["problem"]]
    assert law in broken["law"] and problem in broken["problem"] and problem in said.err


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("x = 1\n", "mine.py defines no model"),
        (LINE + "estimator = 1\n", "defines fill and estimator"),
        ("def fill(frame)\n", "mine.py, line 1: expected ':'"),
        ("\n%matplotlib inline\n" + LINE, "line 2: leave out the notebook's"),
        ("def fill(frame, days): pass\n", "line 1: `days` is a parameter, so it needs a default"),
        ("import helpers\n" + LINE, "line 1: only this file goes to the workers"),
        ("ENTRY = Entry(\nparams=compute())", "line 2: sweeps are planned without running"),
        ("ENTRY = Entry(runtime='jax')", "`runtime` cannot be 'jax'"),
        ("estimator = 'ridge'", "line 1: estimator must be a scikit-learn regressor"),
        ("from sklearn.svm import SVR\nestimator = SVR(C=1.0)\nestimator.C = 9", "C is changed"),
        ("#" * 100_001, "at most 100,000 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_in_the_file_is_named(source, problem):
    write("", "helpers.py")
    assert problem in refusal("fill", "ridge.csv", "-o", "filled.csv", "--model", write(source))


def test_an_error_in_a_networks_later_epoch_points_at_the_users_line():
    with pytest.raises(InputError, match=r"mine.py, line 8: AssertionError: too many"):
        library.fill(ridge(), write(NETWORK), params={"fails_at": 4, "epochs": 5})
    with pytest.raises(InputError, match=r"\(2, 24, 9\), Network must return .* \(2, 24, 1\)"):
        library.fill(ridge(), write(NETWORK.replace("LazyLinear(n_features)", "LazyLinear(1)")))


def test_a_function_gets_standard_units_times_and_neighbours():
    source = """def fill(frame, neighbours):
    assert (frame.rain.dropna() > 0).sum() == 1
    frame["air_temp"] = frame.air_temp.fillna(neighbours.air_temp_2 + frame.index.hour)
    return frame.fillna(0.0).iloc[::-1, ::-1]
"""
    station = ridge().eval("air_temp = air_temp * 1.8 + 32").assign(rain=0.0)
    station.loc[station.index[7], "rain"] = 0.3
    around = [weather(9, seed=1), weather(9, seed=2)]
    station = station.rename(columns={"air_temp": "air_temp (degF)"})
    filled = library.fill(station, Path(write(source)), neighbours=around)
    expected = (around[1].air_temp + station.index.hour).iloc[GAP] * 1.8 + 32
    assert filled.air_temp.iloc[GAP].tolist() == pytest.approx(expected.tolist(), abs=0.011)


def test_a_regressor_is_fitted_on_just_the_columns_that_each_gap_has():
    whole = weather(9)[["air_temp", "rel_humidity"]]
    station, hour = whole.copy(), 2 * np.pi * whole.index.hour / 24
    station.iloc[20:26, 0] = station.iloc[GAP] = np.nan
    source = "from sklearn import linear_model\nestimator = linear_model.LinearRegression()"
    filled = library.fill(station, write(source)).air_temp

    day = 2 * np.pi * whole.index.day_of_year / 365.25
    table = np.column_stack(
        [np.sin(hour), np.cos(hour), np.sin(day), np.cos(day), whole.iloc[:, 1]]
    )
    known = station.air_temp.notna()
    for rows, columns in ((slice(20, 26), 5), (GAP, 4)):
        by_hand = LinearRegression().fit(table[known, :columns], whole.air_temp[known])
        expected = by_hand.predict(table[rows, :columns])
        assert filled.iloc[rows].tolist() == pytest.approx(expected, abs=0.011)


def test_keyword_arguments_are_parameters():
    found = entry("N = 6\ndef fill(frame, n=2 * N, *, share=0.6, lags=(1, 2), f=max, x=None): pass")
    assert found.params == {"n": 12, "share": 0.6, "lags": [1, 2]} and found.optional == {"f", "x"}
    assert found.space == {"n": (6, 12, 24), "share": (0.3, 0.6)}
    assert entry("def fill(frame, neighbours=2, n_steps=3): pass").params.keys() == {
        "neighbours",
        "n_steps",
    }
    brief = library.fill(ridge(), write(LINE), params={"most": 1}).air_temp
    assert brief.iloc[GAP].tolist()[1:] == [ridge().air_temp.iloc[GAP.stop]] * 5
    assert entry("N = 1\ndef fill(frame, n=N): pass\nN = 2").params == {}

    source = """from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
estimator = make_pipeline(StandardScaler(), Ridge(alpha=2.0, random_state=3))"""
    found, names = entry(source), {}
    exec(source, names)
    assert found.space == {"ridge__alpha": (1.0, 2.0, 4.0)}
    assert library.list_models("mine.py").params[0]["ridge__alpha"] == 2.0
    assert found.accepts == {key for key in names["estimator"].get_params() if "__" in key}
    stiff = library.fill(ridge(), "mine.py", params={"ridge__alpha": 1e12}).air_temp
    assert stiff.iloc[GAP].tolist() == pytest.approx([ridge().air_temp.mean()] * 6, abs=0.011)


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e9, 1e9)
    | st.sampled_from(["", "°C", "a\n"]),
    lambda each: (
        st.lists(each, max_size=3)
        | st.tuples(each, each)
        | st.dictionaries(st.sampled_from("abc"), each)
    ),
    max_leaves=8,
)


@given(PLAIN)
def test_a_plain_value_is_read_as_python_would(value):
    assert Syntax("a.py", "").value(ast.parse(repr(value), mode="eval").body) == value


@pytest.mark.parametrize("text", ["9 ** 9 ** 9", "[0] * 10 ** 12", "range(10 ** 12)", "A", "X40"])
def test_a_value_without_end_is_not_worked_out(text):
    doubling = "".join(f"X{n + 1} = (X{n}, X{n})\n" for n in range(40))
    syntax = Syntax("a.py", f"A = [A]\nX0 = 1\n{doubling}VALUE = {text}")
    with pytest.raises(NotPlain):
        syntax.value(syntax.defined["VALUE"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_how_and_where_a_file_is_saved_changes_nothing(encoding):
    source = f"# in °C\n{LINE}"
    Path("my models").mkdir()
    Path("my models/a line.PY").write_bytes(source.replace("\n", "\r\n").encode(encoding))
    spec = sweep(models="my models/a line.PY", params={"a line.py": {"most": 3}})
    assert (spec.code, spec.params) == ({"a line": source}, {"a line": {"most": 3}})


def test_a_name_is_one_models():
    write(LINE, "a/mine.py"), write(LINE, "b/mine.py"), write(LINE + "\n# edited", "c/Mine.py")
    assert sweep(models=["a/mine.py", "b/mine.py"]).models == ("mine",)
    with pytest.raises(InputError, match=r"models\[1\]: .*another file is called mine.py"):
        sweep(models=["a/mine.py", "c/Mine.py"])
    for name, taken in (("lstm.py", "LSTM"), ("naive.py", "naive")):
        with pytest.raises(InputError, match=f'the catalogue has "{taken}" already'):
            sweep(models=write(LINE, name))


def test_a_built_in_models_key_is_as_it_was_released():
    job = FitJob(series="s", seed=1, model="Lerp", revision=sweep().entry("Lerp").full_revision)
    released = {"series": "s", "seed": 1, "model": "Lerp", "revision": 1, "kind": "fit"}
    released |= {"params": {}, "protocol": job.protocol, "stride_s": 21600, "window_s": 86400}
    assert job.key == hashlib.sha256(json.dumps([released], sort_keys=True).encode()).hexdigest()


def test_a_bundle_never_runs_the_code_that_it_brings():
    source = f"open('ran', 'w').close()\n{LINE}"
    said = gapfarm("export", "ridge.csv", "--model", write(source), "-o", "mine.zip")
    assert "Give `fill` the file mine.py too" in said.out
    assert "never written over" in refusal(
        "export", "ridge.csv", "--model=mine.py", "-o", "mine.py"
    )
    Path("ran").unlink()
    fill = ("fill", "ridge.csv", "-o", "filled.csv", "--bundle", "mine.zip")
    for options in ((), ("--append",), ("--accept-code",)):
        assert "never runs code that it brings" in refusal(*fill, *options)
    assert "another text" in refusal(*fill, "--model", write(LINE, "other/mine.py"))
    assert not Path("ran").exists()

    gapfarm(*fill, "--model", "mine.py", "--append")
    expected = ridge().air_temp.interpolate().tolist()
    assert read_filled().air_temp.tolist() == pytest.approx(expected, abs=0.011)
    about = json.loads(Path("filled.csv.json").read_text())
    assert about["revision"] == f"1+{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    assert "source" not in about


def test_other_bundles_keep_the_format_that_earlier_releases_read():
    library.export(ridge(), "lerp.zip", "Lerp")
    about = json.loads(zipfile.ZipFile("lerp.zip").read("bundle.json"))
    assert about["format"] == 2 and "source" not in about["choice"]


def test_a_network_of_stations_fills_in_other_processes(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    frames = library.fill_network({"a": ridge(), "b": ridge(seed=1)}, write(LINE))
    expected = pd.Series(ridge(seed=1).air_temp.interpolate().to_numpy())
    assert frames["b"].air_temp.tolist() == pytest.approx(expected.tolist(), abs=0.011)
