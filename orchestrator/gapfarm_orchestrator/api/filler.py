"""Works out, from the options of `fill` and `export`, which model runs on what, and where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.record import Record
from gapfarm.data.reference.aligned import Alignment
from gapfarm.data.stations import StationData, paths_of, with_overlap_notes
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, at, unknown
from gapfarm.files import PathLike
from gapfarm.filling import imputing
from gapfarm.filling.carried import without_earlier_fills
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.parallel import on_all_cores
from gapfarm.filling.reader import StationReader
from gapfarm.filling.request import DEFAULT_MODEL, FillRequest, FillResult, Pick
from gapfarm.forms import from_arguments, listed
from gapfarm.models.runtimes import has_worker_extra
from gapfarm.wording import argument
from gapfarm_orchestrator.api.ranking import sweep_picks
from gapfarm_orchestrator.api.stations import pop_quality_options, stored_record

if TYPE_CHECKING:  # a fill that needs no farm does not import the database's libraries
    import pandas as pd

    from gapfarm.store.database import Database
    from gapfarm_mcdm.picks import Picks
    from gapfarm_orchestrator.api.sweep import Sweep
    from gapfarm_orchestrator.sweeps.status import Progress


class Filler(StationReader):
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
        reference: "PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame] | None" = None,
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
        self.on_workers = on_workers
        self.progress = progress

        marks = others.get("marks")
        reading = {key: others.pop(key) for key in ReadOptions.model_fields if key in others}
        super().__init__(
            neighbours=listed(neighbours),
            reference=() if reference is None else listed(reference),
            quality=pop_quality_options(others),
            reading=from_arguments(ReadOptions, reading),
            marks_files=[Path(marks)] if isinstance(marks, str | Path) else [],
        )
        self.ranking = others
        for key in [*others, *(["on_workers"] if on_workers else [])]:
            from gapfarm_mcdm.preferences import OPTIONS as RANKING_OPTIONS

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
        return super().stated | ({} if self.sweep is None else {"sweep": self._picks.spec.name})

    def request(self, data: StationData) -> FillRequest:
        """With the named model, or else the sweep's pick for its network."""
        return self.request_with(self.pick_for(data), data, self.variables)

    def pick_for(self, data: StationData) -> Pick:
        name = self.reading.station or next((path.stem for path in paths_of(data)), None)
        return self._pick(name, own=False)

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
        self, requests: Mapping[str, FillRequest], *, in_parallel: bool = False
    ) -> Iterator[tuple[str, FillResult]]:
        """Fit each model and impute with it, here or on the farm's workers."""
        away = {name: each for name, each in requests.items() if self._needs_a_worker(each)}
        if away:
            from gapfarm_orchestrator.api.remote import on_workers

            yield from on_workers(self._db, self._picks, away, self.progress).items()
        here = {name: each for name, each in requests.items() if name not in away}
        if in_parallel and here:
            yield from on_all_cores(here)
        else:
            yield from ((name, imputing.fit_and_impute(each)) for name, each in here.items())

    def fit_and_save(self, request: FillRequest, *, with_graph: bool) -> bytes | None:
        if not self._needs_a_worker(request):
            return imputing.fit_and_save(request, with_graph=with_graph)
        from gapfarm_orchestrator.api.remote import on_workers

        requests = {"the station": request}
        [result] = on_workers(self._db, self._picks, requests, self.progress, with_graph).values()
        return result.saved

    def _needs_a_worker(self, request: FillRequest) -> bool:
        if self.sweep is None or self.on_workers:
            return self.on_workers
        entry = request.pick.entry
        lacks_torch = entry.fills_with_torch and not has_worker_extra()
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

    def _stored(self, data: StationData) -> Record | None:
        return stored_record(data, None if self.sweep is None else self._db)

    def _with_reference(self, record: Record, known: Alignment | None = None) -> Record:
        if not self.reference and self.sweep is not None and self._picks.spec.has_reference:
            note = f"The sweep had a reference. Without {argument('reference')} fills may be worse."
            return replace(record, notes=(*record.notes, note))
        return super()._with_reference(record, known)

    @cached_property
    def _db(self) -> "Database":
        from gapfarm_orchestrator.api.farm import Farm

        return Farm().db if self.sweep is None or isinstance(self.sweep, str) else self.sweep.db

    @cached_property
    def _picks(self) -> "Picks":
        assert self.sweep is not None
        name = self.sweep if isinstance(self.sweep, str) else self.sweep.name
        return sweep_picks(self._db, name, **self.ranking)
