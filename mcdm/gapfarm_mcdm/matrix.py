"""The decision matrix."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gapfarm.arrays import Floats
from gapfarm.errors import InputError, unknown


def plain_name(heading: str) -> str:
    """A heading without its case or punctuation: "Time (s)" is time_s."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold().replace("²", "2")))


@dataclass(frozen=True, eq=False)
class Matrix:
    """A row per model and a column per criterion, with no holes."""

    models: tuple[str, ...]
    criteria: tuple[str, ...]
    values: Floats

    def column(self, criterion: str) -> Floats:
        return self.values[:, self.criteria.index(criterion)]

    def row(self, model: str) -> dict[str, float]:
        return dict(zip(self.criteria, self.values[self.models.index(model)].tolist(), strict=True))

    def select(self, criteria: Sequence[str]) -> "Matrix":
        columns = [self.criteria.index(name) for name in criteria]
        return Matrix(self.models, tuple(criteria), self.values[:, columns])

    def find(self, names: Iterable[str]) -> list[str]:
        """The criteria that a user means by `names`."""
        known = {plain_name(name): name for name in self.criteria}
        found = []
        for name in names:
            if plain_name(name) not in known:
                raise InputError(unknown("criterion", name, self.criteria))
            found.append(known[plain_name(name)])
        return found
