"""Which model is to fill, and how it is set up."""

from typing import Any

from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError
from gapfarm.forms import Form
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Model, Setup
from gapfarm.models.runtimes import needs_worker_extra

DEFAULT_MODEL = "StationFill"


class Choice(Form):
    model: str = DEFAULT_MODEL
    params: dict[str, Any] = {}
    seed: int = 42
    window_s: int = DAY_S
    stride_s: int = 6 * HOUR_S
    variables: tuple[str, ...] | None = None
    """Those that it was chosen for, if a sweep chose it."""
    with_neighbours: bool = False
    """Whether it had neighbours in that sweep."""

    @property
    def entry(self) -> Entry:
        return catalogue.entry(self.model)

    def settled(
        self, params: dict[str, Any] | None = None, window_s: int | None = None
    ) -> "Choice":
        """Checked, and with every parameter stated, so that no later default can change it."""
        full = {**self.entry.params, **self.params, **(params or {})}
        if reason := self.entry.invalid(full):
            raise InputError(f"{self.model}: {reason}")
        windows = {"window_s": window_s, "stride_s": window_s // 4} if window_s else {}
        return self.model_copy(update={"model": self.entry.name, "params": full, **windows})

    def build(self) -> Model:
        return self.entry.build(
            self.params, Setup(self.seed, self.window_s, self.stride_s, _device(self.entry))
        )


def _device(entry: Entry) -> str:
    if not entry.uses_gpu:
        return "cpu"
    with needs_worker_extra():
        import torch
    return "cuda" if torch.cuda.is_available() else "cpu"
