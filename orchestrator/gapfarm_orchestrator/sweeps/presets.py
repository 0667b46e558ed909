"""Named sets of defaults. A preset states every value, so a published protocol cannot drift."""

from dataclasses import dataclass, field
from typing import Any

from gapfarm.errors import InputError, unknown
from gapfarm.forms import listed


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
