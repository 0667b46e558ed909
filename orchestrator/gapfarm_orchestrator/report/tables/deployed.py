"""What models cost as deployed, and how the model-and-class pairs compare."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gapfarm.durations import format_duration
from gapfarm_mcdm.outcome import Decision, HardwareRanking, Pair
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number
from gapfarm_orchestrator.report.text.choice import place
from gapfarm_orchestrator.report.text.words import heading, number

_DAILY = {"daily_wh": "A day (Wh)"}
_PHASES = {
    "startup_s": "Start-up (s)",
    "impute_s": "Impute (s)",
    "startup_energy_j": "Start-up (J)",
    "impute_energy_j": "Impute (J)",
    "startup_ram_mb": "Start-up (MB)",
    "ram_mb": "Peak (MB)",
    **_DAILY,
}


def deployed_table(
    ranking: HardwareRanking, preferences: Preferences, top: int | None = None
) -> DisplayTable:
    models = [each.model for each in ranking.by_price.models if each.model in ranking.deployed]
    costs = [ranking.deployed[model] for model in models[:top]]
    if not costs:
        return DisplayTable("", (), ())
    daily = _daily_note(preferences) if costs[0].daily_wh else ""
    note = (
        f"One whole run of `gapfarm fill --bundle` on {costs[0].series_rows:,} rows of "
        f"{costs[0].station}, with the sweep's gaps.{daily}"
    )
    labels = [[model] for model in models[:top]]
    return _table("As deployed", ["Model"], labels, _PHASES, list(map(vars, costs)), note)


def pairs_table(decision: Decision, top: int | None = None) -> DisplayTable:
    preferences = decision.preferences
    pairs = decision.choice.pairs[:top] if decision.choice else ()
    costs = map(preferences.criterion, ("time", "energy", "ram"))
    headings = {"score": "Score", "mae": "MAE", **{name: heading(name) for name in costs}, **_DAILY}
    labels = [[pair.model + (" !" if pair.breaches else ""), place(pair)] for pair in pairs]
    notes = {
        "Each model's cheapest class comes first.": True,
        " ! over budget.": any(pair.breaches for pair in pairs),
        _daily_note(preferences): any(pair.deployed and pair.deployed.daily_wh for pair in pairs),
    }
    note = "".join(text for text, needed in notes.items() if needed)
    figures = list(map(_figures, pairs))
    return _table("Model and class", ["Model", "Class"], labels, headings, figures, note)


def pairs_frame(decision: Decision) -> pd.DataFrame:
    choice = decision.choice
    rows = [
        {
            "model": pair.model,
            "hardware": pair.hardware,
            "standing": "over budget" if pair.breaches else "" if index else "pick",
            **_figures(pair),
        }
        for index, pair in enumerate(choice.pairs if choice else ())
    ]
    return pd.DataFrame(rows or {"model": [], "hardware": [], "standing": []})


def _figures(pair: Pair) -> dict[str, float | None]:
    names = ("daily_wh", "daily_with_idle_wh") if pair.deployed else ()
    daily = {name: getattr(pair.deployed, name) for name in names}
    return {"score": pair.score, **pair.metrics, **daily}


def _daily_note(preferences: Preferences) -> str:
    return f" A day has a fill every {format_duration(preferences.every_s)}."


def _table(
    title: str,
    columns: list[str],
    labels: Sequence[list[str]],
    headings: Mapping[str, str],
    figures: Sequence[Mapping[str, float | None]],
    note: str,
) -> DisplayTable:
    """A figure that no row has gets no column."""
    known = [name for name in headings if any(row.get(name) is not None for row in figures)]
    rows = [
        [*label, *(Number(row.get(name), number) for name in known)]
        for label, row in zip(labels, figures, strict=True)
    ]
    numeric = range(len(columns), len(columns) + len(known))
    return DisplayTable(title, [*columns, *map(headings.__getitem__, known)], rows, numeric, note)
