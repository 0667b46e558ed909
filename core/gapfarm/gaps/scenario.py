"""Gap scenarios: what to hide, and whether a record has room for it."""

from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from gapfarm.arrays import Bools, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError
from gapfarm.forms import Duration, Form, Name

ANEMOMETER = ("wind_sin", "wind_cos", "wind_speed", "wind_gust")

_SPARE_S = DAY_S
"""How much of a record must be left over for models to learn from."""
_FEWEST_SCATTERED = 10

Share = Annotated[float, Field(ge=0, lt=1)]


class Scenario(Form):
    """Scattered cells plus one block in every variable, as in the edge paper."""

    name: Name | None = None
    scatter: Share = 0.02
    block: Duration = 7 * DAY_S
    wind_together: bool = True

    @model_validator(mode="after")
    def _hides_something(self) -> "Scenario":
        if not self.scatter and not self.block:
            raise ValueError("scatter and block are both zero, so nothing would be hidden")
        return self

    @property
    def label(self) -> str:
        scatter = f"{100 * self.scatter:g}%" if self.scatter else ""
        block = format_duration(self.block).replace(" ", "") if self.block else ""
        return self.name or "+".join(filter(None, (scatter, block)))

    def sensors(self, series: Series) -> list[list[int]]:
        """The groups of columns that go missing together."""
        groups: dict[str, list[int]] = {}
        for column, name in enumerate(series.variables):
            sensor = ANEMOMETER[0] if self.wind_together and name in ANEMOMETER else name
            groups.setdefault(sensor, []).append(column)
        return list(groups.values())

    def check_room(self, series: Series, tuning_s: int = 0) -> None:
        """Refuse a record that cannot hold these gaps, beside `tuning_s` of validation blocks."""
        hidden_s = self.block + tuning_s
        if series.duration_s < hidden_s + _SPARE_S:
            blocks = [f"a block of {format_duration(self.block)}"] if self.block else []
            blocks += [f"{format_duration(tuning_s)} of validation blocks"] if tuning_s else []
            raise InputError(
                f"the record is too short for its gaps: it has {format_duration(series.duration_s)}"
                f" and needs {format_duration(hidden_s + _SPARE_S)}"
                f" ({', '.join([*blocks, 'a day to learn from'])})"
            )
        for name, observed in zip(series.variables, np.isfinite(series.values).T, strict=True):
            count = int(observed.sum())
            at_risk = window_counts(observed, series.steps(hidden_s)).max() if hidden_s else 0
            too_few_left = count - at_risk < max(2, series.steps(_SPARE_S) // 4)
            if too_few_left or (not self.block and count * self.scatter < _FEWEST_SCATTERED):
                raise InputError(
                    f"{name} is too short for its gaps: it has only {count} values, "
                    f"{format_duration(count * series.step_s)} in all"
                )


def window_counts(cells: Bools, length: int) -> Ints:
    """How many cells are set in the window that starts at each row where one fits."""
    total = np.concatenate([[0], np.cumsum(cells)])
    return total[length:] - total[:-length]
