"""The `[race]` table: what a model must be good for to stay in."""

from typing import Annotated

from pydantic import Field

from gapfarm.forms import Form, Length, Price
from gapfarm.pricing import DEFAULT_PRICE

Positive = Annotated[float, Field(gt=0)]


class Race(Form):
    price: Price = DEFAULT_PRICE
    max_time: Length | None = None
    max_ram: Positive | None = None
    max_power: Positive | None = None
    max_energy: Positive | None = None
    caution: Positive = 1.0
    """Scales the margin by which a model must trail to be dropped."""
