"""Works out, from the options of `fill` and `export`, which model runs on what, and where."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.record import Record
from gapfarm.data.reference.aligned import Alignment
from gapfarm.data.reference.aligning import with_reference
from gapfarm.data.reference.products import Reference, read_reference
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, at, unknown
from gapfarm.files import PathLike
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.carried import without_earlier_fills
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.parallel import on_all_cores
from gapfarm.filling.provenance import Source, source
from gapfarm.filling.request import DEFAULT_MODEL, FillRequest, FillResult, Pick
from gapfarm.forms import from_arguments, listed
from gapfarm.models.runtimes import has_worker_extra
from gapfarm.wording import argument
from gapfarm_mcdm.preferences import OPTIONS as RANKING_OPTIONS
from gapfarm_orchestrator.api.ranking import sweep_picks
from gapfarm_orchestrator.api.stations import (
    StationData,
    checked_records,
    paths_of,
    pop_quality_options,
    record_of,
    stored_record,
    with_overlap_notes,
)

if TYPE_CHECKING:  # a fill that needs no farm does not import the database's libraries
    from gapfarm.store.database import Database
    from gapfarm_mcdm.picks import Picks
    from gapfarm_orchestrator.api.sweep import Sweep
    from gapfarm_orchestrator.sweeps.status import Progress


class Filler:
    """The options that every way to fill shares, and `export` too: see docs/python.md."""

    def __init__(
        self,
        model: str | Pick | None = None,
        *,
        sweep: "str | Sweep | None" = None,
        params: Mapping[str, Any] | None = None,
        window: str | None = None,
        variables: Sequence[str] | None = None,
        neighbours: Sequence[StationData] = (),
        reference: PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame] | None = None,
        on_workers: bool = False,
        progress: "Progress | None" = None,
        **others: Any,
    ) -> None:
        if not isinstance(model, str | Pick | None):
            raise InputError(f"the model must be a name, not {type(model).__name__}")
        self.model = model
        self.sweep = sweep
        self.params = dict(params or {})
        self.window_s = parse_duration(window) if window else None
        self.variables = tuple(listed(variables)) if variables is not None else ()
        self.neighbours: Sequence[StationData] = listed(neighbours)
        self.reference: Sequence[StationData] = () if reference is None else listed(reference)
        self.on_workers = on_workers
        self.progress = progress

        marks = others.get("marks")
        self._marks_files = [Path(marks).expanduser()] if isinstance(marks, str | Path) else []
        self.quality = pop_quality_options(others)
        reading = {key: others.pop(key) for key in ReadOptions.model_fields if key in others}
        self.reading = from_arguments(ReadOptions, reading)
        self.ranking = others
        for key in [*others, *(["on_workers"] if on_workers else [])]:
            known = [*signature(Filler).parameters, *RANKING_OPTIONS]
            known += [*ReadOptions.model_fields, *QualityOptions.model_fields]
            if key not in known:
                raise InputError(unknown("argument", key, known))
            if sweep is None:
                raise InputError(f"{argument(key)} has a meaning only with {argument('sweep')}")

    @property
    def chooses_a_model(self) -> bool:
        return bool(self.model or self.sweep or self.params or self.window_s or self.variables)

    @property
    def stated(self) -> dict[str, Any]:
        """The sweep, and what the user said of reading and checking, for the provenance."""
        said = [
            each.model_dump(mode="json", exclude_defaults=True)
            for each in (self.reading, self.quality)
        ]
        return said[0] | said[1] | ({} if self.sweep is None else {"sweep": self._picks.spec.name})

    def files(self, *stations: StationData) -> list[Path]:
        """Every file that is read, and so must not be written over."""
        every = (*stations, *self.neighbours, *self.reference)
        return [path for each in every for path in paths_of(each)] + self._marks_files

    def sources(self, data: StationData, others: Iterable[StationData] = ()) -> list[Source]:
        """What a fill of `data` is made from. `others` are the rest of its network."""
        roles: dict[str, Sequence[StationData]] = {
            "station": [data],
            "neighbour": [*others, *self.neighbours],
            "reference": self.reference,
            "marks": self._marks_files,
        }
        found = []
        for role, given in roles.items():
            for each in given:
                if isinstance(each, pd.DataFrame | Record):
                    found.append(source(role, each))
                found += [source(role, self._stored(path) or path) for path in paths_of(each)]
        return found

    def request(self, data: StationData, bundle: Bundle | None = None) -> FillRequest:
        """With the bundle's model, the named one, or else the sweep's pick for its network."""
        paths = paths_of(data)
        if bundle:
            pick, variables = bundle.about.choice, bundle.about.outputs
        else:
            name = self.reading.station or (paths[0].stem if paths else None)
            pick = self._pick(name, own=False)
            variables = self.variables or pick.variables or ()
        record, *others = checked_records(
            data, self.neighbours, self.reading, self.quality, self._record
        )
        around = dict(zip(self._neighbour_names(), others, strict=True))
        record = self._with_reference(record, bundle.about.reference if bundle else None)
        with at(paths[0]) if paths else nullcontext():
            return FillRequest(pick, FillInput.of(record, variables, around))

    def network_requests(self, stations: Mapping[str, StationData]) -> dict[str, FillRequest]:
        """For each station, with all the others as its neighbours."""
        records = {name: self._record(data, self.reading) for name, data in stations.items()}
        for name, each in zip(self._neighbour_names(), self.neighbours, strict=True):
            if name in records:
                raise InputError(f'"{name}" is in the network, and so a neighbour already')
            records[name] = self._record(each, self.reading.shared())
        records, requests = check_stations(records, self.quality), {}
        for name in stations:
            pick = self._pick(name, own=False)
            others = {other: each for other, each in records.items() if other != name}
            with at(f'station "{name}"'):
                record = self._with_reference(with_overlap_notes(records[name], others))
                variables = self.variables or pick.variables
                given = FillInput.of(record, variables, others, in_network=True)
            requests[name] = FillRequest(pick, given)
        return requests

    def sweep_requests(self) -> dict[str, FillRequest]:
        """For each of the sweep's stations, as its file was when the sweep was last submitted."""
        from gapfarm.store.artifacts import sweep_records

        if self.neighbours or self.reference or self.reading != ReadOptions():
            raise InputError(
                "without a file, the sweep says how stations are read, and what else models see"
            )
        with self._db.read() as connection:
            stored = sweep_records(connection, self._picks.spec.name)
        records = {name: without_earlier_fills(each) for name, each in stored.items()}
        spec, own = self._picks.spec, self.quality
        quality = QualityOptions(
            skip_checks=spec.skip_checks + own.skip_checks, marks=spec.marks + own.marks
        )
        records, requests = check_stations(records, quality), {}
        for name, record in records.items():
            pick = self._pick(name, own=True)
            others = {other: each for other, each in records.items() if other != name}
            with at(f'station "{name}"'):
                given = FillInput.of(
                    record, self.variables or pick.variables, others if pick.with_neighbours else {}
                )
            requests[name] = FillRequest(pick, given)
        return requests

    def run(
        self, requests: Mapping[str, FillRequest], *, save: bool = False, in_parallel: bool = False
    ) -> Iterator[tuple[str, FillResult]]:
        """Fit each model, here or on the farm's workers, and either impute with it or `save` it."""
        away = {name: each for name, each in requests.items() if self._needs_a_worker(each)}
        if away:
            from gapfarm_orchestrator.api.remote import on_workers

            yield from on_workers(self._db, self._picks, away, self.progress).items()
        here = {name: each for name, each in requests.items() if name not in away}
        if in_parallel and here:
            yield from on_all_cores(here)
        else:
            run_here = imputing.fit_and_save if save else imputing.fit_and_impute
            yield from ((name, run_here(each)) for name, each in here.items())

    def _needs_a_worker(self, request: FillRequest) -> bool:
        if self.sweep is None or self.on_workers:
            return self.on_workers
        entry = request.pick.entry
        lacks_torch = entry.runtime != "numpy" and not has_worker_extra()
        return (
            entry.lacks_extra if entry.extra else lacks_torch
        ) and not self._db.settings.embedded

    def _pick(self, station: str | None, *, own: bool) -> Pick:
        """With `own`, the station's own winner and not the network's."""
        if isinstance(self.model, Pick):
            pick = self.model
        elif self.sweep is None:
            pick = Pick(model=self.model or DEFAULT_MODEL)
        else:
            model = self.model or self._picks.winner(station if own else None)
            pick = self._picks.pick(model, station)
        return pick.settled(self.params, self.window_s)

    def _neighbour_names(self) -> list[str]:
        stems = [next((path.stem for path in paths_of(each)), "") for each in self.neighbours]
        return [
            stem if stem and stems.count(stem) == 1 else f"{stem or 'neighbour'} {number}"
            for number, stem in enumerate(stems, start=1)
        ]

    def _record(self, data: StationData, reading: ReadOptions) -> Record:
        return without_earlier_fills(self._stored(data) or record_of(data, reading))

    def _stored(self, data: StationData) -> Record | None:
        return stored_record(data, None if self.sweep is None else self._db)

    def _with_reference(self, record: Record, known: Alignment | None = None) -> Record:
        if self.reference:
            with at("reference"):
                return with_reference(record, self._reference, known)
        if self.sweep is not None and self._picks.spec.has_reference:
            note = f"The sweep had a reference. Without {argument('reference')} fills may be worse."
            return replace(record, notes=(*record.notes, note))
        return record

    @cached_property
    def _reference(self) -> Reference:
        return read_reference(
            [
                each if isinstance(each, pd.DataFrame) else paths_of(each)[0]
                for each in self.reference
            ]
        )

    @cached_property
    def _db(self) -> "Database":
        from gapfarm_orchestrator.api.farm import Farm

        return Farm().db if self.sweep is None or isinstance(self.sweep, str) else self.sweep.db

    @cached_property
    def _picks(self) -> "Picks":
        assert self.sweep is not None
        name = self.sweep if isinstance(self.sweep, str) else self.sweep.name
        return sweep_picks(self._db, name, **self.ranking)
