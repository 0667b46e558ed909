"""A fitted model with all that applying it takes: a zip of `bundle.json` and `model.npz`."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.durations import format_duration
from gapfarm.errors import InputError, at
from gapfarm.files import replacing
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import Pick
from gapfarm.forms import Form
from gapfarm.models.interface import Encoder

FORMAT = 1
MAX_BYTES = 2 * 2**30

_ABOUT, _MODEL = "bundle.json", "model.npz"
_LIBRARIES = ("gapfarm", "numpy", "scipy", "scikit-learn", "torch", "pypots")

Columns = tuple[tuple[str, str | None], ...]
"""Each column's variable and unit."""


class About(Form):
    format: int = FORMAT
    choice: Pick
    revision: int
    outputs: tuple[str, ...]
    step_s: int
    columns: Columns
    neighbours: Columns
    scaling: dict[str, tuple[list[float], list[float]]]
    """The means and standard deviations of each part of the `Encoder`."""
    versions: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    about: About
    saved: bytes | None
    """None for a model that has nothing to save, and so is fitted again on each record."""

    @classmethod
    def of(cls, choice: Pick, subject: FillInput, saved: bytes | None) -> "Bundle":
        parts = vars(subject.encoder()).items()
        installed = {each.name.lower(): each.version for each in metadata.distributions()}
        about = About(
            choice=choice,
            revision=choice.entry.revision,
            outputs=subject.outputs,
            step_s=subject.series.step_s,
            columns=_columns(subject.series),
            neighbours=_columns(subject.neighbours),
            scaling={name: (part.mean.tolist(), part.std.tolist()) for name, part in parts},
            versions={name: installed[name] for name in _LIBRARIES if name in installed},
        )
        return cls(about, saved)

    def encoder_for(self, subject: FillInput) -> Encoder:
        """The scaling that it was fitted with, if the subject is of the kind that it was."""
        about = self.about
        if subject.series.step_s != about.step_s:
            steps = map(format_duration, (about.step_s, subject.series.step_s))
            raise InputError(
                "the bundle is for a step of {}, and this record's is {}".format(*steps)
            )
        for what, fitted, given in (
            ("variables", about.columns, _columns(subject.series)),
            ("neighbours", about.neighbours, _columns(subject.neighbours)),
        ):
            if fitted != given:
                raise InputError(
                    f"the bundle's {what} are {_named(fitted)}, and these are {_named(given)}"
                )
        parts = about.scaling.items()
        return Encoder(**{name: Scaling(*map(np.array, part)) for name, part in parts})

    def write(self, path: Path) -> None:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_ABOUT, self.about.model_dump_json(indent=2))
            if self.saved is not None:
                archive.writestr(_MODEL, self.saved)

    @classmethod
    def read(cls, path: Path) -> "Bundle":
        with at(path):
            try:
                with zipfile.ZipFile(path) as archive:
                    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                        raise InputError(f"a bundle may hold at most {MAX_BYTES:,} bytes")
                    about = json.loads(archive.read(_ABOUT))
                    if about["format"] > FORMAT:
                        raise InputError("was written by a later gapfarm; upgrade this one")
                    saved = archive.read(_MODEL) if _MODEL in archive.namelist() else None
                return cls(About.model_validate(about), saved)
            except OSError as error:
                raise InputError(error.strerror) from None
            except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError):
                raise InputError("is damaged, or not a bundle from `gapfarm export`") from None


def _columns(series: Series | None) -> Columns:
    return () if series is None else tuple(zip(series.variables, series.units, strict=True))


def _named(columns: Columns) -> str:
    return ", ".join(f"{name} ({unit or 'no stated unit'})" for name, unit in columns) or "none"
