"""What tuning, and the removal of the boards' offsets, did to a ranking."""

from dataclasses import dataclass, replace

import pandas as pd

from gapfarm_mcdm.classic import pose, rank
from gapfarm_mcdm.offsets import Offset
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRanking, rank_means
from gapfarm_mcdm.results.arrays import ResultArrays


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
