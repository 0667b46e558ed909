"""A comparison of two sweeps, as plain sentences and as tables."""

import json
from typing import Any

import pandas as pd

from gapfarm.wording import count
from gapfarm_mcdm.comparison import Change, Side, SweepComparison
from gapfarm_orchestrator.report.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.conditions import race_doubts
from gapfarm_orchestrator.report.text.words import (
    UNBOUNDED,
    heading,
    is_bounded,
    listed,
    number,
    percent,
    signed,
)


def headline(comparison: SweepComparison) -> str:
    cases = comparison.first.cases
    stations = count(len({case.station for case in cases}), "station")
    return (
        f"{comparison.second.sweep} against {comparison.first.sweep}, "
        f"on {count(len(cases), 'shared case')} at {stations}"
    )


def reasons(comparison: SweepComparison) -> dict[str, str]:
    first, second = comparison.first, comparison.second
    picks = f"{first.pick or 'None'} in {_named(first)}, and {second.pick or 'none'} in"
    found = {"Picks": f"{picks} {_named(second)}."}
    if comparison.picks:
        found["Picks"] += f" The second's MAE is {_changed(comparison.picks)}."
    wording = {
        "Better": ("better", f"Clearly less error in {second.sweep}"),
        "Worse": ("worse", f"Clearly more error in {second.sweep}"),
        "Unclear": ("unclear", "The change may be luck"),
        "Same": ("identical", "The same errors in both"),
    }
    for topic, (verdict, words) in wording.items():
        models = [m.model for m in comparison.models if m.change and m.change.verdict == verdict]
        if models:
            found[topic] = f"{words}: {listed(models)}."
    alone = {
        first.sweep: [each.model for each in comparison.models if not each.second],
        second.sweep: [each.model for each in comparison.models if not each.first],
    }
    if only := [f"Only in {name}: {listed(models)}." for name, models in alone.items() if models]:
        found["Alone"] = " ".join(only)
    return found


def warnings(comparison: SweepComparison) -> list[str]:
    found = []
    for side in (comparison.first, comparison.second):
        if side.unshared:
            stations = listed(dict.fromkeys(case.station for case in side.unshared))
            found.append(
                f"Left out of {side.sweep}, since the other lacks them: "
                f"{count(len(side.unshared), 'case')} at {stations}. "
                "So its figures and its pick may differ from those of its own ranking."
            )
        if side.unfinished:
            found.append(f"{side.sweep} has {count(side.unfinished, 'case')} still to finish.")
        if side.lacking:
            found.append(f"Left out of {side.sweep}, for lack of cases: {listed(side.lacking)}.")
        found += [f"{side.sweep}: {doubt}" for doubt in race_doubts(side)]
    if comparison.first.hardware != comparison.second.hardware:
        found.append(
            f"The costs were measured on {comparison.first.hardware} and on "
            f"{comparison.second.hardware}, so they differ by the hardware too."
        )
    if any(each.change and not each.change.interval for each in comparison.models):
        found.append(
            "With one shared repeat and so few gaps, there are no intervals; share 3 or more."
        )
    elif comparison.repeats == 1:
        found.append(
            "With one shared repeat, the intervals allow for the gaps only, and not for the luck "
            "of the training seed; share 3 or more."
        )
    return found


def _named(side: Side) -> str:
    return f"{side.sweep} (tuned)" if side.tuned else side.sweep


def _changed(change: Change) -> str:
    if change.verdict == "identical":
        return "the same"
    if change.share is None:
        return "higher, since the first's is zero"
    words = f"{percent(abs(change.share))} {'lower' if change.share < 0 else 'higher'}"
    if change.interval is None:
        return words
    if not is_bounded(1 + change.share, (1 + change.interval[0], 1 + change.interval[1])):
        return f"{words}{UNBOUNDED}"
    return f"{words} (95%: {' to '.join(map(signed, change.interval))})"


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
