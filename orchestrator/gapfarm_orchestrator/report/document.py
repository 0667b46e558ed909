"""A decision as the JSON document of `gapfarm rank --json`."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.advice import reasons
from gapfarm_orchestrator.report.text.warnings import warnings

_KEYS = {
    "by_price": "contest",
    "models": "standings",
    "metrics": "figures",
    "classic_by_station": "station_rankings",
}
"""Users' scripts rely on the keys, so one stays as it is when its field is renamed."""


def document(decision: Decision) -> dict[str, Any]:
    """The main hardware class at the top level, and any others in the same form."""
    others = [each for each in decision.rankings if each is not decision.main]
    return {
        "source": decision.source,
        "state": decision.state.value,
        "preferences": decision.preferences.stated(),
        **_of_class(decision, decision.main),
        "recommended_by_hardware": {
            each.hardware: each.by_price.winner for each in decision.rankings if each.hardware
        },
        "other_hardware": [_of_class(decision, each) for each in others],
        "choice": _choice(decision),
    }


def _choice(decision: Decision) -> dict[str, Any] | None:
    if decision.choice is None:
        return None
    pick = decision.choice.pick
    return {
        "model": pick and pick.model,
        "hardware": pick and pick.hardware,
        "headline": advice.choice_headline(decision),
        "reasons": dict(advice.choice_reasons(decision)),
        "pairs": [asdict(pair, dict_factory=_keyed) for pair in decision.choice.pairs],
    }


def _of_class(decision: Decision, ranking: HardwareRanking) -> dict[str, Any]:
    fields = asdict(replace(ranking, rows=pd.DataFrame()), dict_factory=_keyed)
    del fields["rows"]
    return {
        "recommended": ranking.by_price.winner,
        "recommended_by_station": ranking.station_picks,
        "reasons": dict(reasons(ranking, decision.preferences)),
        "warnings": warnings(decision, ranking),
        **fields.pop("contest"),
        **(fields.pop("classic") or {"weights": {}, "scores": {}, "ranks": {}}),
        **(fields.pop("robustness") or {}),
        **fields,
    }


def _keyed(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {_KEYS.get(name, name): value for name, value in fields}
