"""Which model is to fill a record, and how it is set up."""

from typing import Any

from gapfarm.errors import InputError
from gapfarm.jobs import ModelConfig

DEFAULT_MODEL = "StationFill"


class Pick(ModelConfig):
    """A model to fill with and, if a sweep chose it, what it was chosen for."""

    model: str = DEFAULT_MODEL
    variables: tuple[str, ...] | None = None
    with_neighbours: bool = False

    def settled(self, params: dict[str, Any] | None = None, window_s: int | None = None) -> "Pick":
        """Checked, and with every parameter stated, so that no later default can change it."""
        full = {**self.entry.params, **self.params, **(params or {})}
        if reason := self.entry.invalid(full):
            raise InputError(f"{self.model}: {reason}")
        windows = {"window_s": window_s, "stride_s": window_s // 4} if window_s else {}
        return self.model_copy(update={"model": self.entry.name, "params": full, **windows})
