"""Named sets of defaults. A preset states every value, so a published protocol cannot drift."""

from dataclasses import dataclass
from typing import Any

from gapfarm.errors import InputError, unknown
from gapfarm.forms import listed


@dataclass(frozen=True)
class Preset:
    about: str
    keys: dict[str, Any]
    gaps: dict[str, Any]
    """Defaults for each gap scenario."""
    tune: dict[str, Any]
    """Defaults for `[tune]`, in a file that has that table."""

    def under(self, given: dict[str, Any]) -> dict[str, Any]:
        """A file's keys, with this preset's wherever the file is silent."""
        merged = self.keys | given
        merged["gaps"] = [_over(self.gaps, scenario) for scenario in listed(given.get("gaps", {}))]
        if "tune" in given:
            merged["tune"] = _over(self.tune, given["tune"])
        return merged


def _over(defaults: dict[str, Any], given: Any) -> Any:
    return defaults | given if isinstance(given, dict) else given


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
            "seed": 42,
            "repeats": 1,
        },
        gaps={"scatter": 0.02, "block": "7d", "wind_together": False},
        tune={
            "trials": 8,
            "sampler": "random",
            "seed": 123,
            "scatter": 0.03,
            "block": "4d",
            "check": False,
            "space": {},
        },
    ),
}


def preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"preset: {unknown('preset', name, PRESETS)}")
    return PRESETS[name]
