"""The `[race]` table: what a model must be good for to stay in."""

from typing import Annotated

from pydantic import Field

from gapfarm.forms import Form, Length

Positive = Annotated[float, Field(gt=0)]


class Race(Form):
    price: Annotated[float, Field(ge=0, le=10)] = 0.10
    max_time: Length | None = None
    max_ram: Positive | None = None
    max_power: Positive | None = None
    max_energy: Positive | None = None
    caution: Positive = 1.0
    """Scales the margin by which a model must trail to be dropped."""
