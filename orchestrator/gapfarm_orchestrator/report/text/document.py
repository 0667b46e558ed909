"""A decision as one JSON document."""

from dataclasses import asdict
from typing import Any

from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_orchestrator.report.text.advice import reasons
from gapfarm_orchestrator.report.text.cautions import cautions


def document(decision: Decision) -> dict[str, Any]:
    """The main verdict at the top level, and any other hardware class's in the same form."""
    return {
        "source": decision.source,
        "state": decision.state,
        "preferences": decision.preferences.stated(),
        **_verdict(decision, decision.main),
        "recommended_by_hardware": {
            each.hardware: each.contest.winner for each in decision.verdicts if each.hardware
        },
        "other_hardware": [
            _verdict(decision, each) for each in decision.verdicts if each is not decision.main
        ],
    }


def _verdict(decision: Decision, verdict: Verdict) -> dict[str, Any]:
    fields = asdict(verdict)
    return {
        "recommended": verdict.contest.winner,
        "recommended_by_station": verdict.station_picks,
        "reasons": dict(reasons(verdict, decision.preferences)),
        "warnings": cautions(decision, verdict),
        **fields.pop("contest"),
        **(fields.pop("ranking") or {"weights": {}, "scores": {}, "ranks": {}}),
        **(fields.pop("robustness") or {}),
        **fields,
    }
