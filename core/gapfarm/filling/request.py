"""What is to be filled, with which model, and what comes back."""

from dataclasses import dataclass
from typing import Any

from gapfarm.data.quality.periods import flag_notes
from gapfarm.errors import InputError
from gapfarm.filling.inputs import FillInput, output_names
from gapfarm.jobs import ModelConfig
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, either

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


@dataclass(frozen=True)
class FillRequest:
    pick: Pick
    input: FillInput

    def __post_init__(self) -> None:
        if self.pick.entry.needs_neighbours and self.input.neighbours is None:
            raise InputError(
                f"{self.pick.model} needs a neighbouring station or a reference; "
                f"name one with {_neighbours()} or {argument('reference')}"
            )

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the record was read, and how it is filled."""
        notes = [*self.input.record.notes, *flag_notes(self.input.record)]
        if self.pick.with_neighbours and set(self.input.lenders) <= {"reference"}:
            model = self.pick.model
            notes.append(
                f"In the sweep, {model} had neighbours. Without {_neighbours()} it may do worse."
            )
        if dead := output_names(self.input.dead):
            names = ", ".join(name for name in dead if name in self.input.outputs)
            notes.append(f"With no valid reading here, and filled throughout: {names}")
        if "rain" in dead:
            notes.append("With no rain to go by, its fills add up to too little.")
        if others := ", ".join(self.input.not_filled):
            notes.append(f"Not filled, unless named with {argument('variables')}: {others}")
        return notes


@dataclass(frozen=True)
class FillResult:
    imputation: Imputation | None = None
    """In the series' units."""
    saved: bytes | None = None
    """The fitted model, if it was asked for and has anything to save."""


def _neighbours() -> str:
    return either(python="neighbours=", command_line="--neighbour")
