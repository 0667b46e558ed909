"""A record with its gaps filled, and the other ways that those gaps may have gone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

from threadpoolctl import threadpool_limits

from gapfarm.arrays import Bools
from gapfarm.data.record import Record
from gapfarm.durations import parse_duration
from gapfarm.filling.columns import FilledColumn, Placement
from gapfarm.filling.request import FillRequest
from gapfarm.models import plausible
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument


@dataclass(frozen=True)
class FillRules:
    """What the user decides about the fills, whichever model makes them."""

    max_gap_s: int | None = None
    replace_suspect: bool = False
    closest: bool = False

    @classmethod
    def of(cls, max_gap: str | None, *, replace_suspect: bool, closest: bool) -> "FillRules":
        return cls(parse_duration(max_gap) if max_gap else None, replace_suspect, closest)


@dataclass(frozen=True, eq=False)
class FilledRecord:
    request: FillRequest
    closest: Imputation
    """What the model gave: each cell's likeliest value, in the series' units."""
    rules: FillRules
    provisional: Mapping[str, Bools] = field(default_factory=dict)
    """In a growing file, the cells of each variable that a later run may change."""
    daily_from: int | None = None
    """The row of the series from which days settle one by one, as for `plausible.course`."""

    @property
    def record(self) -> Record:
        return self.request.input.record

    @property
    def is_plausible(self) -> bool:
        """Whether rain and wind follow a plausible course."""
        return not self.rules.closest and plausible.applies_to(self.request.pick.entry)

    @cached_property
    def imputation(self) -> Imputation:
        given = self.request.input
        if self.is_plausible:
            with threadpool_limits(1, user_api="blas"):  # More only spin, on matrices so small.
                return plausible.course(
                    self.closest, given.series, given.neighbours, self.daily_from
                )
        return self.closest

    @cached_property
    def coursed(self) -> list[str]:
        """The variables whose fills are a plausible course, and no estimate of each cell."""
        changed = (self.imputation.values != self.closest.values).any(axis=0)
        return list(compress(self.request.input.series.variables, changed))

    @cached_property
    def placement(self) -> Placement:
        return Placement.of(
            self.request.input, self.rules.max_gap_s, replace_suspect=self.rules.replace_suspect
        )

    @cached_property
    def columns(self) -> dict[str, FilledColumn]:
        return {
            name: replace(column, provisional=self.provisional.get(name, False))
            for name, column in self.placement.columns(self.imputation).items()
        }

    @property
    def keeps_suspects(self) -> bool:
        return any((each.kept & each.column.suspect).any() for each in self.columns.values())

    @property
    def notes(self) -> list[str]:
        kept = f"Suspect readings are kept, unless replaced with {argument('replace_suspect')}"
        return [
            *self.request.notes,
            *([kept] if self.keeps_suspects else []),
            *self.imputation.notes,
        ]

    def draws(self, count: int = plausible.DRAWS) -> Iterator[Imputation]:
        """They are joint, so a total may be taken of each."""
        given = self.request.input
        return map(Imputation, plausible.draws(self.closest, given.series, given.neighbours, count))
