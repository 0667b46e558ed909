"""A fitted model with all that applying it takes, as a zip. docs/bundles.md has the format."""

import hashlib
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np

from gapfarm.data import limits
from gapfarm.data.features import Scaling
from gapfarm.data.series import Alignment, Series
from gapfarm.data.variables import SHORTWAVE, SUN_AND_SOIL, kind_of
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError, at
from gapfarm.files import replacing
from gapfarm.filling.inputs import FillInput, Fitted, Training
from gapfarm.filling.pick import Pick
from gapfarm.filling.seasons import days_behind
from gapfarm.forms import Form
from gapfarm.models import plausible, saving
from gapfarm.models.interface import Encoder
from gapfarm.models.own.file import ModelFile
from gapfarm.wording import argument

FORMAT = 3
_WITHOUT_SOURCE = 2
"""Only the bundle of a model file needs format 3, so earlier releases still read the others."""

_ABOUT, _MODEL, _GRAPH = "bundle.json", "model.npz", "model.onnx"
_RAIN = ("rain.npz", "rain-neighbours.npz")
_REST = "default/"
_MOST_RAIN_S, _MOST_RAIN_ROWS = 3 * 365 * DAY_S, 110_000
_LONGEST_ABOUT_BYTES = 2**22
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError)
_LIBRARIES = ("gapfarm", "numpy", "scipy", "scikit-learn", "torch", "pypots", "onnxruntime")

Columns = tuple[tuple[str, str | None], ...]
"""Each column's variable and unit."""


class About(Form):
    """A bundle's description of itself: its model, and the columns that this was fitted on."""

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
    reference: Alignment | None = None
    why_no_graph: str | None = None
    sha256: dict[str, str] | None = None
    """Of the zip's other files. Format 1 has none."""


@dataclass(frozen=True)
class Bundle:
    """A fitted model that can be written to a file, and can fill on another machine."""

    about: About
    saved: bytes | None = field(repr=False)
    """None for a model that has nothing to save, and so is fitted again on each record."""
    graph: bytes | None = field(default=None, repr=False)
    """The network in ONNX, which then fills in place of what was saved."""
    notes: tuple[str, ...] = ()
    """For whoever exported it, on how the record was read. They are not stored."""
    rainy: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The files of `earlier`, which are unpacked only for a gauge that is long down."""
    path: Path | None = None
    """Where it was read from."""
    rest: "Bundle | None" = None
    """The default model, fitted on the whole record, for what a sweep did not choose this for."""
    has_own_copy: bool = False
    """Whether the user has named a file with the very text of its model, which may then run."""

    @classmethod
    def of(cls, given: FillInput, saved: bytes | None) -> "Bundle":
        """`saved` comes from `saving.to_bytes`."""
        pick = given.pick
        saved, graph, why_no_graph = saving.split_graph(saved) if saved else (None, None, None)
        parts = vars(given.encoder()).items()
        about = About(
            format=_WITHOUT_SOURCE if pick.source is None else FORMAT,
            choice=pick,
            revision=pick.entry.revision,
            outputs=given.outputs,
            step_s=given.series.step_s,
            columns=_columns(given.series),
            neighbours=_columns(given.neighbours),
            scaling={name: (part.mean.tolist(), part.std.tolist()) for name, part in parts},
            versions=_versions(),
            reference=given.record.reference.alignment if given.record.reference else None,
            why_no_graph=why_no_graph,
            sha256=_digests(_members(saved, graph)),
        )
        rainy = {}
        has_rain = "rain" in given.outputs and plausible.applies_to(pick.entry)
        if has_rain or SHORTWAVE in given.outputs:
            rows = min(given.series.steps(_MOST_RAIN_S), _MOST_RAIN_ROWS)
            record = Training(given.series, given.neighbours).last(rows)
            series = zip(_RAIN, (record.series, record.neighbours), strict=True)
            rainy = {name: each.to_bytes() for name, each in series if each}
        return cls(about, saved, graph, tuple(given.notes), rainy)

    @property
    def pick(self) -> Pick:
        """Its model, as chosen for just the variables that it has itself learnt."""
        return self.about.choice.model_copy(update={"variables": self.about.outputs})

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.rest or self).about.outputs

    @property
    def fitted(self) -> Fitted:
        about = (self.rest or self).about
        days = days_behind(about.scaling["calendar"][0])
        return Fitted(about.columns, about.neighbours, tuple(days))

    def earlier(self) -> Training | None:
        """The record that it was fitted on, if that is kept for the sake of its rain or its sun."""
        if self.rest:
            return self.rest.earlier()
        try:
            series, neighbours = (
                Series.from_bytes(self.rainy[name]) if name in self.rainy else None
                for name in _RAIN
            )
            if series and Training(series, neighbours).fitted != self.fitted:
                raise ValueError
        except _DAMAGE:
            raise InputError("the bundle's record of rain is damaged; export it again") from None
        return Training(series, neighbours) if series else None

    def with_code_from(self, file: ModelFile | None) -> "Bundle":
        """A bundle never runs code that it brings, so its user must name their own copy."""
        choice = self.about.choice
        if file and choice.source is None:
            raise InputError(f"the bundle brings its own model, {choice.model}")
        if file and file.source != choice.source:
            raise InputError(
                f"the bundle was exported from another text than that of {file.file_name}; "
                "export it again"
            )
        ready = replace(self, has_own_copy=file is not None)
        ready.check_may_fill()
        return ready

    def check_may_fill(self) -> None:
        if self.needs_its_file and not self.has_own_copy:
            name = f"{self.about.choice.model}.py"
            raise InputError(
                f"the bundle's model is {name}, and a bundle never runs code that it brings; "
                f"name your copy of that file with {argument('model')}"
            )

    @property
    def needs_its_file(self) -> bool:
        has_graph = self.graph is not None and self.saved is not None
        return self.about.choice.source is not None and not has_graph

    @property
    def needs_torch(self) -> bool:
        return self.graph is None and self.about.choice.entry.fills_with_torch

    @property
    def needs(self) -> str:
        """What a machine must have to fill with it, in a sentence."""
        model = self.about.choice.model
        needs = "It fills without torch" + (", from its ONNX graph." if self.graph else ".")
        if self.needs_torch:
            reason = f": {self.about.why_no_graph}" if self.about.why_no_graph else ""
            needs = f"It needs torch to fill, as this {model} has no ONNX graph{reason}."
        if self.needs_its_file:
            needs += f" Give `fill` the file {model}.py too, with {argument('model')}."
        return needs

    def encoder_for(self, given: FillInput) -> Encoder:
        """The scaling that it was fitted with, if the record is of the same kind."""
        about = self.about
        if (about.reference is None) != (given.record.reference is None):
            how = "a reference, so give" if about.reference else "no reference, so leave out"
            raise InputError(f"the bundle was fitted with {how} {argument('reference')}")
        if given.series.step_s != about.step_s:
            steps = map(format_duration, (about.step_s, given.series.step_s))
            raise InputError(
                "the bundle is for a step of {}, and this record's is {}".format(*steps)
            )
        for what, fitted, found in (
            ("variables", about.columns, _columns(given.series)),
            ("neighbours", about.neighbours, _columns(given.neighbours)),
        ):
            if not _are_alike(fitted, found):
                raise InputError(
                    f"the bundle's {what} are {_named(fitted)}, and these are {_named(found)}"
                )
        parts = about.scaling.items()
        return Encoder(**{name: Scaling(*map(np.array, part)) for name, part in parts})

    def write(self, path: Path) -> None:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            self._add_to(archive, "")
            if self.rest:
                self.rest._add_to(archive, _REST)

    def _add_to(self, archive: zipfile.ZipFile, folder: str) -> None:
        unknown_before = {"choice": {"source"}} if self.about.format < FORMAT else None
        about = self.about.model_dump_json(indent=2, exclude=unknown_before)
        archive.writestr(folder + _ABOUT, about)
        for name, content in (_members(self.saved, self.graph) | self.rainy).items():
            archive.writestr(folder + name, content)

    @classmethod
    def read(cls, path: Path) -> "Bundle":
        with at(path):
            try:
                room = limits.room_to_unpack(path.stat().st_size, limits.MAX_OWN_PACKING)
                room = min(room, limits.MAX_FILE_BYTES)
                with zipfile.ZipFile(path) as archive:
                    _check_room(room - limits.zip_size(archive), room)
                    bundle = cls._in(archive, "", room)
                    has_rest = _REST + _ABOUT in archive.namelist()
                    rest = cls._in(archive, _REST, room) if has_rest else None
                return replace(bundle, path=path, rest=rest)
            except OSError as error:
                raise InputError(error.strerror) from None
            except _DAMAGE:
                raise InputError("is damaged, or not a bundle from gapfarm's `export`") from None

    @classmethod
    def _in(cls, archive: zipfile.ZipFile, folder: str, room: int) -> "Bundle":
        with archive.open(folder + _ABOUT) as member:
            about = json.loads(member.read(_LONGEST_ABOUT_BYTES))
        if about["format"] > FORMAT:
            raise InputError("was written by a later gapfarm; upgrade this one")
        present = [name for name in (_MODEL, _GRAPH, *_RAIN) if folder + name in archive.namelist()]
        files = {name: archive.read(folder + name) for name in present}
        saved, graph = files.pop(_MODEL, None), files.pop(_GRAPH, None)
        # A graph fills without unpacking what was saved.
        for packed in [*files.values(), *([saved] if saved and not graph else [])]:
            _check_room(limits.room_left(packed, room), room)
        if about["format"] > 1 and about["sha256"] != _digests(_members(saved, graph)):
            raise ValueError("its files are not those that were exported")
        return cls(About.model_validate(about), saved, graph, rainy=files)


def _versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _check_room(left: int, room: int) -> None:
    if left < 0:
        raise InputError(f"unpacks to over {room:,} bytes, the limit for a bundle of this size")


def _members(saved: bytes | None, graph: bytes | None) -> dict[str, bytes]:
    return {name: each for name, each in ((_MODEL, saved), (_GRAPH, graph)) if each is not None}


def _digests(members: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}


def _columns(series: Series | None) -> Columns:
    return () if series is None else tuple(zip(series.variables, series.units, strict=True))


def _are_alike(fitted: Columns, found: Columns) -> bool:
    """Radiation and soil may have been learnt as plain numbers, which `as_learnt` has restored."""
    plain = {name for name, unit in fitted if unit is None and kind_of(name) in SUN_AND_SOIL}
    return fitted == tuple((name, None if name in plain else unit) for name, unit in found)


def _named(columns: Columns) -> str:
    return ", ".join(f"{name} ({unit or 'no stated unit'})" for name, unit in columns) or "none"
