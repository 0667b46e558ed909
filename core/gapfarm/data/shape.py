"""How far a variable's distribution is from normal."""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Floats


@dataclass(frozen=True)
class Shape:
    skewness: float
    kurtosis: float
    """In excess of a normal distribution's."""

    @classmethod
    def of(cls, column: Floats) -> "Shape | None":
        """None for a column that does not vary."""
        seen = column[np.isfinite(column)]
        if not len(seen) or not np.ptp(seen):
            return None
        z = (seen - seen.mean()) / seen.std()
        squares = z * z  # NumPy's other powers are many times slower.
        return cls(float(np.mean(squares * z)), float(np.mean(squares * squares) - 3))

    @property
    def near_normal(self) -> bool:
        return abs(self.skewness) <= 2 and abs(self.kurtosis) <= 7
