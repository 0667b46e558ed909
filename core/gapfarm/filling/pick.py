"""The model to fill with."""

from typing import Any

from pydantic import Field

from gapfarm.errors import InputError
from gapfarm.jobs import ModelConfig, default_window_s

DEFAULT_MODEL = "StationFill"


class Pick(ModelConfig):
    """A model to fill with and, if a sweep chose it, what it was chosen for."""

    model: str = DEFAULT_MODEL
    variables: tuple[str, ...] | None = None
    with_neighbours: bool = False
    with_reference: bool = Field(default=False, exclude=True)
    sweep: str | None = Field(default=None, exclude=True)
    doubts: tuple[str, ...] = Field(default=(), exclude=True)
    """Why the sweep's choice might not be the best. A bundle keeps none of these three."""

    @property
    def origin(self) -> dict[str, str]:
        """For the provenance."""
        return {"sweep": self.sweep} if self.sweep else {}

    def settled(self, params: dict[str, Any] | None = None, window_s: int | None = None) -> "Pick":
        """Checked, and with every parameter stated, so that no later default can change it."""
        full = {**self.entry.params, **self.params, **(params or {})}
        if reason := self.entry.invalid(full):
            raise InputError(f"{self.model}: {reason}")
        windows = {"window_s": window_s, "stride_s": window_s // 4} if window_s else {}
        return self.model_copy(update={"model": self.entry.name, "params": full, **windows})

    def at_step(self, step_s: int) -> "Pick":
        """With the window that a sweep would choose, unless a user, sweep or bundle gave one."""
        window_s = default_window_s(step_s)
        if "window_s" in self.model_fields_set or window_s == self.window_s:
            return self
        return self.model_copy(update={"window_s": window_s, "stride_s": window_s // 4})
