"""One field of models in the order of the price rule."""

from collections.abc import Sequence
from dataclasses import dataclass

from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price.budgets import Breach, breaches_in_sweep
from gapfarm_mcdm.price.rule import score
from gapfarm_mcdm.results.arrays import ResultArrays

TIE_SHARE = 0.05
"""A rival is tied with the pick if it scores as well in this share of the bootstrap's draws."""


@dataclass(frozen=True)
class RankedModel:
    model: str
    metrics: dict[str, float]
    """By criterion: the means over the cases."""
    breaches: tuple[Breach, ...] = ()
    score: float | None = None
    """By the price rule. None for a matrix that lacks the error or the cost."""
    mae_interval: tuple[float, float] | None = None
    win_share: float | None = None
    beats_pick_share: float | None = None
    """Of the bootstrap's draws. None without intervals, and for a model over budget."""
    more_repeats: int | None = None
    """How many would settle its tie with the pick. None if it is not tied, or too close."""


@dataclass(frozen=True)
class PriceRanking:
    models: tuple[RankedModel, ...] = ()
    """Best first, with those over budget last."""

    @property
    def fitting(self) -> list[RankedModel]:
        """The models that are within the budgets."""
        return [each for each in self.models if not each.breaches]

    @property
    def pick(self) -> RankedModel | None:
        return next((each for each in self.fitting if each.score is not None), None)

    @property
    def winner(self) -> str | None:
        return self.pick.model if self.pick else None

    @property
    def tied(self) -> tuple[str, ...] | None:
        """None where ties cannot be known."""
        if self.pick is None or self.pick.win_share is None:
            return None
        rivals = self.models[1:]
        return tuple(each.model for each in rivals if (each.beats_pick_share or 0) >= TIE_SHARE)

    def of(self, model: str) -> RankedModel:
        return next(each for each in self.models if each.model == model)


def rank_by_price(
    matrix: Matrix, breaches: Sequence[Breach], preferences: Preferences
) -> PriceRanking:
    """Equal scores go to the cheaper model and then by name, so the field never decides."""
    cost, price, floor = preferences.cost, preferences.price_share, preferences.cost_floor
    priced = {"mae", cost} <= set(matrix.criteria)
    models = []
    for model in matrix.models:
        row = matrix.row(model)
        models.append(
            RankedModel(
                model=model,
                metrics=row,
                breaches=tuple(breach for breach in breaches if breach.model == model),
                score=score(row["mae"], row[cost], price, floor) if priced else None,
            )
        )
    if priced:
        models.sort(key=lambda m: (bool(m.breaches), m.score, m.metrics[cost], m.model))
    return PriceRanking(tuple(models))


def rank_means(arrays: ResultArrays, preferences: Preferences) -> PriceRanking:
    """Of the models that have all of these cases."""
    arrays = arrays.complete()
    if not arrays.models:
        return PriceRanking()
    arrays.require(preferences.cost, "it cannot be priced")
    return rank_by_price(arrays.means(), breaches_in_sweep(arrays, preferences), preferences)
