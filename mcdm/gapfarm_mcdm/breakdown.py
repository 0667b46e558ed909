"""Winners within subsets of a sweep: each station, scenario, variable and length of gap."""

from dataclasses import dataclass

from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRanking, rank_by_price, rank_means
from gapfarm_mcdm.results.arrays import ResultArrays
from gapfarm_mcdm.results.errors import LENGTHS_S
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
