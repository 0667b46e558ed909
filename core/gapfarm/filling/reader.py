"""Reads a station for a fill, with its neighbours and its reference."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions
from gapfarm.data.record import Record
from gapfarm.data.reference.aligned import Alignment
from gapfarm.data.reference.aligning import with_reference
from gapfarm.data.stations import StationData, checked_records, paths_of, record_of
from gapfarm.errors import at
from gapfarm.filling.carried import without_earlier_fills
from gapfarm.filling.inputs import FillInput, Fitted
from gapfarm.filling.provenance import Source, source
from gapfarm.filling.request import FillRequest, Pick

if TYPE_CHECKING:
    from gapfarm.data.reference.products import Reference


@dataclass(eq=False, kw_only=True)
class StationReader:
    neighbours: Sequence[StationData] = ()
    reference: Sequence[StationData] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)
    quality: QualityOptions = field(default_factory=QualityOptions)
    marks_files: Sequence[Path] = ()
    """Where the marks of `quality` were read from."""

    @property
    def stated(self) -> dict[str, Any]:
        """What the user said of reading and checking, for the provenance."""
        said = [
            each.model_dump(mode="json", exclude_defaults=True)
            for each in (self.reading, self.quality)
        ]
        return said[0] | said[1]

    def files(self, *stations: StationData) -> list[Path]:
        """Every file that is read, and so must not be written over."""
        every = (*stations, *self.neighbours, *self.reference, *self.marks_files)
        return [path for each in every for path in paths_of(each)]

    def sources(self, data: StationData, others: Iterable[StationData] = ()) -> list[Source]:
        """What a fill of `data` is made from. `others` are the rest of its network."""
        roles: dict[str, Sequence[StationData]] = {
            "station": [data],
            "neighbour": [*others, *self.neighbours],
            "reference": self.reference,
            "marks": self.marks_files,
        }
        found = []
        for role, given in roles.items():
            for each in given:
                parts: list[Any] = [self._stored(path) or path for path in paths_of(each)]
                found += [source(role, part) for part in parts or [each]]
        return found

    def request_with(
        self,
        pick: Pick,
        data: StationData,
        variables: Sequence[str] = (),
        alignment: Alignment | None = None,
        *,
        fitted: Fitted | None = None,
        load: Callable[[StationData, ReadOptions], Record] | None = None,
    ) -> FillRequest:
        """A bundle remembers the reference's `alignment`, and the columns that it was `fitted` on.

        `load` gives each station's record, in place of reading all of its files.
        """
        record, *others = checked_records(
            data, self.neighbours, self.reading, self.quality, load or self._record
        )
        around = dict(zip(self._neighbour_names(), others, strict=True))
        record, paths = self._with_reference(record, alignment), paths_of(data)
        with at(paths[0]) if paths else nullcontext():
            given = FillInput.of(record, variables or pick.variables, around, fitted=fitted)
            return FillRequest(pick, given)

    def _neighbour_names(self) -> list[str]:
        stems = [next((path.stem for path in paths_of(each)), "") for each in self.neighbours]
        return [
            stem if stem and stems.count(stem) == 1 else f"{stem or 'neighbour'} {number}"
            for number, stem in enumerate(stems, start=1)
        ]

    def _record(self, data: StationData, reading: ReadOptions) -> Record:
        return without_earlier_fills(self._stored(data) or record_of(data, reading))

    def _stored(self, data: StationData) -> Record | None:
        """The station that a farm keeps under this name. This reader knows of no farm."""
        return None

    def _with_reference(self, record: Record, known: Alignment | None = None) -> Record:
        if not self.reference:
            return record
        with at("reference"):
            return with_reference(record, self._reference, known)

    @cached_property
    def _reference(self) -> "Reference":
        from gapfarm.data.reference.products import read_reference

        return read_reference([next(iter(paths_of(each)), each) for each in self.reference])
