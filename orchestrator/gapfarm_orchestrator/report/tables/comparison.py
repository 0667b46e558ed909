"""Two sweeps side by side."""

import json
from typing import Any

import pandas as pd

from gapfarm_mcdm.comparison import SweepComparison
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.words import heading, number, signed

_VERDICTS = {"unknown": "", "identical": "same"}


def comparison_frame(comparison: SweepComparison) -> pd.DataFrame:
    """A row a model. A model that only one sweep has is without the other's figures."""
    rows: list[dict[str, Any]] = []
    for each in comparison.models:
        change = each.change
        low, high = change.interval if change and change.interval else (None, None)
        row = {"model": each.model, "verdict": change.verdict if change else "not compared"}
        rows.append(row | {"change": change and change.share, "lower": low, "upper": high})
        for side, found in (("first", each.first), ("second", each.second)):
            figures = {"rank": found.rank, **found.metrics} if found else {}
            rows[-1] |= {f"{name}_{side}": value for name, value in figures.items()}
    frame = pd.DataFrame(rows).astype(dict.fromkeys(["change", "lower", "upper"], float))
    return frame.astype({name: "Int64" for name in frame if name.startswith("rank_")})


def comparison_tables(comparison: SweepComparison) -> list[DisplayTable]:
    first, second = comparison.first, comparison.second
    key = f"A is {first.sweep}, and B is {second.sweep}."
    errors, costs = [], []
    for each in comparison.models:
        sides, change = (each.first, each.second), each.change
        errors.append(
            [
                each.model,
                *(Number(side.metrics["mae"] if side else None, number) for side in sides),
                Number(change.share if change else None, signed),
                *(Number(end, signed) for end in (change and change.interval) or (None, None)),
                _VERDICTS.get(change.verdict, change.verdict) if change else "",
            ]
        )
        costs += [
            [each.model, label, whole(side.rank)]
            + [Number(side.metrics.get(name), number) for name in comparison.costs]
            for label, side in zip("AB", sides, strict=True)
            if side
        ]
    settings = [[each.key, *map(_shown, (each.first, each.second))] for each in comparison.settings]
    columns = ["Model", "Sweep", "Rank", *map(heading, comparison.costs)]
    tables = [
        DisplayTable(
            "MAE in z-units on the shared cases",
            ["Model", "A", "B", "Change", "95% from", "95% to", "In B"],
            errors,
            range(1, 6),
            f"{key} The intervals are paired, and each holds for its own model.",
        ),
        DisplayTable("Ranks and costs", columns, costs, range(2, len(columns)), key),
        DisplayTable("What differs", ["Setting", first.sweep, second.sweep], settings),
    ]
    return [table for table in tables if table.rows]


def _shown(value: Any) -> str:
    if value is None:
        return "–"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
