"""Where a new sweep starts: the presets, and the commented file that `gapfarm init` writes.

A preset is a named set of defaults. It states every value, so a published protocol cannot drift.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gapfarm.errors import InputError, unknown
from gapfarm.files import PathLike, check_output, replacing
from gapfarm.forms import listed
from gapfarm.wording import argument


@dataclass(frozen=True)
class Preset:
    about: str
    keys: dict[str, Any]
    blocks: dict[str, Any] = field(default_factory=dict)
    """Defaults for each gap scenario that names no other pattern."""
    tune: dict[str, Any] = field(default_factory=dict)
    """Defaults for `[tune]`, in a file that has that table."""

    def under(self, given: dict[str, Any]) -> dict[str, Any]:
        """A file's keys, with this preset's wherever the file is silent."""
        merged = _over(self.keys, given)
        merged["gaps"] = [
            _over(self.blocks, each) if _is_blocks(each) else each
            for each in listed(given.get("gaps", self.keys.get("gaps", {})))
        ]
        if "tune" in given:
            merged["tune"] = _over(self.tune, given["tune"])
        return merged


def _over(defaults: Any, given: Any) -> Any:
    """Tables merge at every depth, and anything else is replaced."""
    if not (isinstance(defaults, dict) and isinstance(given, dict)):
        return given
    return defaults | {key: _over(defaults.get(key), value) for key, value in given.items()}


def _is_blocks(scenario: Any) -> bool:
    return isinstance(scenario, dict) and scenario.get("pattern", "blocks") == "blocks"


def _cross_station(about: str, pattern: str, rates: list[float], **fit: Any) -> Preset:
    """All five set the same lead aside, so that C can double A's training on the same targets."""
    degrees = {"tolerance": 2, "low": 10, "high": 40}
    keys = {
        "models": ["cross-station"],
        "variables": ["air_temp", "air_temp_max", "dew_point", "rel_humidity", "rain"],
        "step": "1h",
        "seed": 42,
        "repeats": 1,
        "measure": "all",
        "gaps": [{"pattern": pattern, "rate": rates}],
        "fit": {"on": "station", "split": [0.8, 0.1, 0.1], "lead": 0.8, **fit},
        "params": {
            "EMB": {"calendar": False},
            "MissForest": {"calendar": False},
            "LSTM": {"calendar": False, "output": "relu"},
        },
        "acceptance": {
            **dict.fromkeys(("air_temp", "air_temp_max", "dew_point"), degrees),
            "rel_humidity": {"tolerance": 3, "low": 40, "high": 100},
            "rain": {"tolerance": 1, "low": 0, "high": 25},
        },
    }
    space = {"LSTM": {"output": ["relu", "sigmoid"]}}
    tune = {"sampler": "random", "pool": "none", "check": False, "space": space}
    return Preset(f"the cross-station paper's {about}", keys, tune=tune)


_RATES = [0.01, 0.03, 0.05, 0.1, 0.2]


PRESETS = {
    "edge46": Preset(
        about="the edge paper's protocol",
        keys={
            "models": ["edge46"],
            "step": "15min",
            "window": "24h",
            "stride": "6h",
            "epochs": 50,
            "batch_size": 32,
            "params": {"all": {"batch_loader": False}},
            "seed": 42,
            "repeats": 1,
            "measure": "all",
        },
        blocks={"scatter": 0.02, "block": "7d", "wind_together": False},
        tune={
            "trials": 8,
            "sampler": "random",
            "pool": "none",
            "seed": 123,
            "scatter": 0.03,
            "block": "4d",
            "check": False,
            "space": {},
        },
    ),
    "cross-station-a": _cross_station("design A, random cells", "cells", _RATES),
    "cross-station-b": _cross_station("design B, outages of days", "outages", _RATES),
    "cross-station-c": _cross_station(
        "design C, A with twice the training data", "cells", _RATES, train_on_lead=True
    ),
    "cross-station-d": _cross_station(
        "design D, A trained on a composite", "cells", _RATES, on="composite"
    ),
    "cross-station-e": _cross_station("design E, field faults", "faults", _RATES[:3]),
}


def preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"preset: {unknown('preset', name, PRESETS)}")
    return PRESETS[name]


_TEMPLATE = """\
# Run this with `gapfarm run`. Run it again to resume, or to queue only what you have changed.
name = {name}

# Paths or globs relative to this file, or names stored with `gapfarm data add`.
# `gapfarm inspect FILE` shows how a file is read.
stations = {stations}

{choice}
# The most complete stretch of this length. Without it, each whole record is used.
# span = "65d"
# start = 2024-07-01
# end = 2024-10-01  # the first moment left out

# By default, those of these that each station has.
# variables = ["air_temp", "rel_humidity", "wind_speed", "wind_sin", "wind_cos"]

# Faulty readings are kept out of training and scoring. `gapfarm inspect FILE --plot` shows them.
# marks = "marks.csv"     # periods that you know to be bad or good
# skip_checks = ["step"]

# Reanalysis or model data for the place, which the models see too.
# reference = "era5.nc"

# neighbours = true # models see the other stations too
# repeats = 3       # each has its own gaps and training seed
# epochs = 50
# timeout = "4h"    # for one job; a [timeouts] table sets it by model
# hardware = ["orin-nano-15w", "orin-nano-25w"]  # the whole sweep runs on each class named
# helpers = ["workstation"]  # classes that run the jobs whose costs are not needed
# measure = "all"   # take the costs of every job; "first" takes those of the first repeat
# deployed = false  # skip measuring each model as `fill --bundle` would run it

{race}
# Without [[gaps]], it hides copies of each station's own gaps, so its errors are your fill's.
# [[gaps]]          # write one such table for each scenario
# scatter = 0.02    # the share of single cells to hide
# block = "7d"      # and one block of this length in every variable

# [[gaps]]
# pattern = "outages"  # or "own", "cells", "faults", "history", "tail"
# rate = [0.05, 0.1]

# [fit]             # fit once, and fill other data
# on = "station"    # the first one; or "past", or "composite"

# [params.DLinear]  # replaces parts of the compact configuration
# d_model = 128

# [tune]            # also search for better parameters, and benchmark the best
# trials = 8
# models = ["DLinear"]  # by default, all that can be tuned
# sampler = "random"  # or "tpe"
# pool = "repeats"    # a search for each station, where by default they share one
"""

_MODELS = """\
# Names or groups, as listed by `gapfarm models`, or files of your own such as "gapnet.py".
models = ["all"]
# preset = "edge46"  # the edge paper's protocol
"""

_RACE = """\
# Run only the models that might be recommended. Without this table, every model runs every case,
# which for "all" takes hours for each station.
[race]
# budget = "10min"  # decide on what there is after this long
"""

_NO_RACE = "# [race]            # drop models once they cannot plausibly be recommended\n"

_PRESET = """\
# Defaults for every key below: {about}.
preset = {name}

# Names or groups, as listed by `gapfarm models`.
# models = {models}
"""


def init(
    stations: PathLike | Sequence[PathLike] = (),
    output: PathLike = "sweep.toml",
    *,
    preset: str | None = None,
) -> Path:
    """Writes a commented sweep file to `output`, and returns its path. It names the files
    `stations`, and any [`preset`](docs/sweeps.md#presets).
    """
    path, *files = (Path(each).expanduser() for each in (output, *listed(stations)))
    if misplaced := [file for file in files if file.suffix == ".toml"]:
        raise InputError(
            f"{misplaced[0]} is not a station file; name the sweep file with {argument('output')}"
        )
    relative = [Path(os.path.relpath(file, path.parent)).as_posix() for file in files]
    text = _template(path.stem, relative or ["data/*.csv"], preset)
    if path.exists():
        raise InputError(f"{path} exists; choose another name with {argument('output')}")
    check_output(path)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def _template(name: str, stations: Sequence[str], preset_name: str | None) -> str:
    choice, race = _MODELS, _RACE
    if preset_name:
        chosen = preset(preset_name)
        models = _toml(chosen.keys["models"])
        choice = _PRESET.format(about=chosen.about, name=_toml(preset_name), models=models)
        race = _NO_RACE  # A published protocol runs every model.
    files = _toml(list(stations))
    return _TEMPLATE.format(name=_toml(name), stations=files, choice=choice, race=race)


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
