"""The tables that go with a recommendation.

They give the models in order, what each costs as deployed, and how the pairs of a model and a
hardware class compare.
"""

from collections.abc import Mapping, Sequence

import pandas as pd

from gapfarm.criteria import budgeted
from gapfarm.durations import format_duration
from gapfarm_mcdm.outcome import Decision, HardwareRanking, Pair
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import RankedModel
from gapfarm_orchestrator.report.display import DisplayTable, Number
from gapfarm_orchestrator.report.text.advice import place
from gapfarm_orchestrator.report.text.words import heading, listed, metric, number

_MARKS = {"over budget": " !", "tied": " ≈"}


def standing(ranking: HardwareRanking, model: str) -> str:
    """One of "pick", "tied" and "over budget", or else nothing."""
    if ranking.by_price.of(model).breaches:
        return "over budget"
    if model == ranking.by_price.winner:
        return "pick"
    return "tied" if model in (ranking.by_price.tied or ()) else ""


def marked(ranking: HardwareRanking, model: str, text: str) -> str:
    """The text, with the mark that `legend` explains if the model has one."""
    return text + _MARKS.get(standing(ranking, model), "")


def models_frame(ranking: HardwareRanking) -> pd.DataFrame:
    """Best first. Last, and without numbers, come the models that could not be ranked."""
    ranks = ranking.classic.ranks if ranking.classic else {}
    rows = []
    for each in _best_first(ranking):
        low, high = each.mae_interval or (None, None)
        rows.append(
            {
                "model": each.model,
                "standing": standing(ranking, each.model),
                **{name: found[each.model] for name, found in ranks.items()},
                **{"score": each.score, **each.metrics, "mae_lower": low, "mae_upper": high},
            }
        )
    unranked = dict.fromkeys(ranking.dropped, "dropped")
    unranked |= dict.fromkeys(ranking.undeployed, "not deployed")
    if found := ranking.completeness:
        absent = found.lacking if found.cases else [each.model for each in found.failed]
        unranked |= dict.fromkeys(absent, "lacks cases")
    rows += [{"model": model, "standing": why} for model, why in unranked.items()]
    metrics = next((each.metrics for each in ranking.by_price.models), {})
    numbers = dict.fromkeys(["score", *metrics, "mae_lower", "mae_upper"], "float64")
    types = numbers | dict.fromkeys(ranks, "Int64")
    return pd.DataFrame(rows, columns=["model", "standing", *types]).astype(types)


def standings(
    ranking: HardwareRanking, preferences: Preferences, top: int | None = None
) -> DisplayTable:
    """Beyond the `top`, only the models that the sentences name are kept."""
    classic, field = ranking.classic, _best_first(ranking)
    if classic is None:
        return DisplayTable("", (), ())
    priced = field[0].score is not None
    if priced:
        wanted = ("mae", preferences.price_on, "power", "ram", *preferences.budgets)
        shown = {budgeted()[name].label: preferences.criterion(name) for name in wanted}
    else:
        shown = {name: name for name in classic.criteria[:3]}
    shown = {heading: name for heading, name in shown.items() if name in field[0].metrics}
    named = {model for winners in classic.winners.values() for model in winners[:1]}
    if ranking.recommendation and ranking.recommendation.gain:
        named.add(ranking.recommendation.gain.over)
    rows = [
        [
            marked(ranking, each.model, each.model),
            *([number(each.score)] if each.score is not None else []),
            *(metric(name, each.metrics[name]) for name in shown.values()),
            *(str(ranks[each.model]) for ranks in classic.ranks.values()),
        ]
        for place, each in enumerate(field)
        if top is None or place < top or each.model in named
    ]
    columns = ["Model", *(["Score"] if priced else []), *shown, *map(str.upper, classic.ranks)]
    return DisplayTable("", columns, rows, range(1, len(columns)))


def legend(ranking: HardwareRanking) -> str:
    """How to read the table of standings."""
    assert ranking.classic
    field, benefit = ranking.by_price.models, ranking.classic.benefit
    criteria = [
        f"{name} (more is better)" if name in benefit else name for name in ranking.classic.criteria
    ]
    parts = {
        "Score: the price rule's; lowest wins.": field[0].score is not None,
        "≈ tied with the pick.": ranking.by_price.tied,
        "! over budget.": any(each.breaches for each in field),
        f"Ranks: the edge paper's methods, on {listed(criteria, None)}.": True,
    }
    return " ".join(part for part, needed in parts.items() if needed) + ram_footnote(ranking)


def ram_footnote(ranking: HardwareRanking) -> str:
    """What follows the note of a table that gives RAM."""
    if not ranking.charged_for_pypots:
        return ""
    return (
        f" The RAM of {listed(ranking.charged_for_pypots)} is nearly all that of importing PyPOTS, "
        "which `fill` does not need for them."
    )


def _best_first(ranking: HardwareRanking) -> list[RankedModel]:
    """By the price rule, or by TOPSIS for a matrix that cannot be priced."""
    field = list(ranking.by_price.models)
    if ranking.classic and field[0].score is None:
        topsis = ranking.classic.ranks["topsis"]
        field.sort(key=lambda each: topsis[each.model])
    return field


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
