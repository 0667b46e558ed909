"""The `[fit]` table: fitting on one stretch of data, and filling others."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from gapfarm.forms import Form, Name
from gapfarm.gaps.scenario import Share

DOUBLING_LEAD = 0.8
"""As long as the usual training stretch."""


class Fit(Form):
    on: Literal["station", "past", "composite"] = "station"
    station: Name | None = None
    """The one to fit on; by default, the first."""
    split: tuple[Share, Share, Share] = (0.8, 0.1, 0.1)
    """The study period's shares for training, validation and testing, in that order."""
    lead: Annotated[float, Field(ge=0, le=100)] | None = None
    """How much of the period is set aside before the study, as a multiple of the study's length."""
    train_on_lead: bool = False
    composites: dict[str, dict[str, str]] = {}
    """Set on submitting: for each target, the station that lends each variable."""

    @model_validator(mode="after")
    def _consistent(self) -> "Fit":
        if abs(sum(self.split) - 1) > 1e-9 or not self.split[0]:
            raise ValueError("split must add up to 1, with some of it for training")
        if self.station and self.on != "station":
            raise ValueError(f'station has no meaning with on = "{self.on}"')
        if self.lead == 0 and self._needs_lead:
            raise ValueError('on = "composite" and train_on_lead each need a lead above 0')
        return self

    @property
    def _needs_lead(self) -> bool:
        return self.train_on_lead or self.on == "composite"

    @property
    def label(self) -> str:
        return self.station or self.on

    def cuts(self, rows: int) -> tuple[int, int, int]:
        """The first rows of the study, of its validation stretch and of its test stretch."""
        lead = self.lead if self.lead is not None else DOUBLING_LEAD * self._needs_lead
        study = rows / (1 + lead)
        after = (1, sum(self.split[1:]), self.split[2])
        first, validation, test = (rows - round(study * share) for share in after)
        return first, validation, test
