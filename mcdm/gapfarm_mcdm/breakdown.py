"""A ranking taken apart: the winners by station, scenario, variable and length of gap.

It also says what tuning, and the removal of the boards' offsets, did to the ranking.
"""

from dataclasses import dataclass, replace

import pandas as pd

from gapfarm_mcdm.board_offsets import Offset
from gapfarm_mcdm.classic import pose, rank
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRanking, rank_by_price, rank_means
from gapfarm_mcdm.results.by_case import ResultArrays
from gapfarm_mcdm.results.error_sums import LENGTHS_S
from gapfarm_mcdm.uncertainty import with_intervals


@dataclass(frozen=True)
class SubsetWinner:
    """The price rule on one subset's errors, among the models that have all of its cases."""

    name: str
    winner: str | None
    tied: tuple[str, ...] | None
    most_accurate: str | None
    gaps: int
    cells: int
    by_price: PriceRanking
    mae_loss: float | None
    score_loss: float | None
    """How much higher the overall pick is here than this subset's, as a share of the latter."""


@dataclass(frozen=True)
class Breakdown:
    stations: tuple[SubsetWinner, ...] = ()
    scenarios: tuple[SubsetWinner, ...] = ()
    variables: tuple[SubsetWinner, ...] = ()
    gap_lengths: tuple[SubsetWinner, ...] = ()


def break_down(arrays: ResultArrays, overall: PriceRanking, preferences: Preferences) -> Breakdown:
    complete = arrays.complete()
    breaches = [breach for each in overall.models for breach in each.breaches]

    def of_cases(name: str, subset: ResultArrays) -> SubsetWinner:
        return _winner(name, subset, rank_means(subset, preferences), overall, preferences)

    def of_cells(subsets: dict[str, ResultArrays]) -> tuple[SubsetWinner, ...]:
        winners = []
        for name, subset in subsets.items():
            if subset.cases and subset.models:
                by_price = rank_by_price(subset.means(), breaches, preferences)
                winners.append(_winner(name, subset, by_price, overall, preferences))
        return tuple(winners)

    return Breakdown(
        stations=tuple(of_cases(name, arrays.at_station(name)) for name in arrays.stations),
        scenarios=tuple(of_cases(name, arrays.in_scenario(name)) for name in arrays.scenarios),
        variables=of_cells({name: complete.of_variable(name) for name in complete.units}),
        gap_lengths=of_cells({name: complete.of_length(name) for name in LENGTHS_S}),
    )


def _winner(
    name: str,
    subset: ResultArrays,
    by_price: PriceRanking,
    overall: PriceRanking,
    preferences: Preferences,
) -> SubsetWinner:
    by_price, _ = with_intervals(by_price, subset, preferences)
    closest = min(by_price.fitting, key=lambda each: each.metrics["mae"], default=None)
    mae_loss = score_loss = None
    if overall.winner and by_price.pick and by_price.pick.score:
        common = by_price.of(overall.winner)
        mae_loss = common.metrics["mae"] / by_price.pick.metrics["mae"] - 1
        score_loss = (common.score or 0) / by_price.pick.score - 1
    return SubsetWinner(
        name=name,
        winner=by_price.winner,
        tied=by_price.tied,
        most_accurate=closest.model if closest else None,
        gaps=sum(int(gaps.count.sum()) for gaps in subset.gaps),
        cells=sum(int(gaps.cells.sum()) for gaps in subset.gaps),
        by_price=by_price,
        mae_loss=mae_loss,
        score_loss=score_loss,
    )


@dataclass(frozen=True)
class Move:
    """One model before and after tuning. Each pair is (untuned, tuned)."""

    model: str
    mae: tuple[float, float]
    place: tuple[int, int]
    """By the price rule."""
    topsis: tuple[int, int]
    notes: tuple[str, ...]
    """Such as that the compact configuration stayed, once for each case that says so."""


@dataclass(frozen=True)
class TuningEffect:
    """The two sets of results compared, on the cases that both have finished."""

    picks: tuple[str | None, str | None]
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class BoardEffect:
    offsets: dict[str, Offset]
    """Of the boards that ran the ranked jobs. The ranking has removed them."""
    other_pick: str | None
    other_topsis: str | None
    """Who would win instead on the raw readings. None where nothing changes."""


def tuning_effect(
    untuned: ResultArrays, tuned: ResultArrays, tuned_rows: pd.DataFrame, preferences: Preferences
) -> TuningEffect:
    before, topsis_before = _orders(untuned, preferences)
    after, topsis_after = _orders(tuned, preferences)
    places = [each.model for each in before.models]
    noted = tuned_rows[tuned_rows.tuned & tuned_rows.case.isin(tuned.cases)]
    # A note ends in its own search's figures, in brackets. Without them, like notes can be counted.
    verdicts = noted.note.str.replace(r" \(.*\)$", "", regex=True)
    moves = tuple(
        Move(
            model=now.model,
            mae=(before.of(now.model).metrics["mae"], now.metrics["mae"]),
            place=(places.index(now.model) + 1, place),
            topsis=(topsis_before[now.model], topsis_after[now.model]),
            notes=tuple(filter(None, verdicts[noted.model == now.model])),
        )
        for place, now in enumerate(after.models, start=1)
        if now.model in places
    )
    return TuningEffect((before.winner, after.winner), moves)


def board_effect(
    levelled: ResultArrays, raw: ResultArrays, offsets: dict[str, Offset], preferences: Preferences
) -> BoardEffect:
    by_price, topsis = _orders(levelled, preferences)
    # Raw costs may stray past SPOTIS's bounds, which TOPSIS has no use for.
    raw_by_price, raw_topsis = _orders(raw, replace(preferences, bounds={}))
    risen = [model for model, place in raw_topsis.items() if place == 1 and topsis[model] > 1]
    return BoardEffect(
        offsets=offsets,
        other_pick=raw_by_price.winner if raw_by_price.winner != by_price.winner else None,
        other_topsis=risen[0] if risen else None,
    )


def _orders(arrays: ResultArrays, preferences: Preferences) -> tuple[PriceRanking, dict[str, int]]:
    """By the price rule, and the ranks by TOPSIS."""
    complete = arrays.complete()
    if not complete.models:
        return PriceRanking(), {}
    classic = rank(pose(complete.means(), preferences.paper_criteria, preferences))
    return rank_means(complete, preferences), classic.ranks["topsis"]
