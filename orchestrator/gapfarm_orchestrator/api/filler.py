"""Works out, from the options of `fill` and `export`, which model runs on what, and where."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.record import Record
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, at, unknown
from gapfarm.filling import imputing
from gapfarm.filling.inputs import FillInput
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
)

if TYPE_CHECKING:  # a fill that needs no farm does not import the database's libraries
    from gapfarm.store.database import Database
    from gapfarm_mcdm.picks import Picks
    from gapfarm_orchestrator.api.sweep import Sweep
    from gapfarm_orchestrator.sweeps.status import Progress


class Filler:
    """The options that `fill`, `fill_sweep` and `export` share: see docs/python.md."""

    def __init__(
        self,
        model: str | Pick | None = None,
        *,
        sweep: "str | Sweep | None" = None,
        params: Mapping[str, Any] | None = None,
        window: str | None = None,
        variables: Sequence[str] | None = None,
        neighbours: Sequence[StationData] = (),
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

    def files(self, data: StationData) -> list[Path]:
        """Every file that is read, and so must not be written over."""
        stations = (data, *self.neighbours)
        return [path for station in stations for path in paths_of(station)] + self._marks_files

    def input(self, data: StationData, variables: Sequence[str] | None) -> FillInput:
        record, *others = checked_records(
            data, self.neighbours, self.reading, self.quality, self._record
        )
        around = {
            str(next(iter(paths_of(each)), number)): others[number - 1]
            for number, each in enumerate(self.neighbours, start=1)
        }
        paths = paths_of(data)
        with at(paths[0]) if paths else nullcontext():
            return FillInput.of(record, variables, around)

    def request(self, data: StationData) -> FillRequest:
        """For one station: the named model, or else the sweep's pick for its whole network."""
        paths = paths_of(data)
        pick = self._pick(self.reading.station or (paths[0].stem if paths else None), own=False)
        return FillRequest(pick, self.input(data, self.variables or pick.variables))

    def sweep_requests(self) -> dict[str, FillRequest]:
        """For each of the sweep's stations, as its file was when the sweep was last submitted."""
        from gapfarm.store.artifacts import sweep_records

        if self.neighbours or self.reading != ReadOptions():
            raise InputError(
                "without a file, the sweep says how stations are read, and their neighbours"
            )
        with self._db.read() as connection:
            records = sweep_records(connection, self._picks.spec.name)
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
        self, requests: Mapping[str, FillRequest], *, save: bool = False
    ) -> dict[str, FillResult]:
        """Fit each model, here or on the farm's workers, and either impute with it or `save` it."""
        away = {name: each for name, each in requests.items() if self._needs_a_worker(each)}
        results = {}
        if away:
            from gapfarm_orchestrator.api.remote import on_workers

            results = on_workers(self._db, self._picks, away, self.progress)
        run_here = imputing.fit_and_save if save else imputing.fit_and_impute
        return {name: results.get(name) or run_here(each) for name, each in requests.items()}

    def _needs_a_worker(self, request: FillRequest) -> bool:
        if self.sweep is None or self.on_workers:
            return self.on_workers
        needs_torch = request.pick.entry.runtime != "numpy"
        return needs_torch and not has_worker_extra() and not self._db.settings.embedded

    def _pick(self, station: str | None, *, own: bool) -> Pick:
        """With `own`, the station's own winner and not the network's."""
        if isinstance(self.model, Pick):
            pick = self.model
        elif self.sweep is None:
            pick = Pick(model=self.model or DEFAULT_MODEL)
        else:
            model = self.model or self._picks.winner(station if own else None)
            pick = self._picks.choice(model, station)
        return pick.settled(self.params, self.window_s)

    def _record(self, data: StationData, reading: ReadOptions) -> Record:
        """A name that is no file may be a stored station's."""
        paths = paths_of(data)
        if len(paths) == 1 and not paths[0].exists():
            from gapfarm.store.stations import load_station, station_names

            if str(paths[0]) in station_names(self._db):
                return load_station(self._db, str(paths[0]))
        return record_of(data, reading)

    @cached_property
    def _db(self) -> "Database":
        from gapfarm_orchestrator.api.farm import Farm

        return Farm().db if self.sweep is None or isinstance(self.sweep, str) else self.sweep.db

    @cached_property
    def _picks(self) -> "Picks":
        assert self.sweep is not None
        name = self.sweep if isinstance(self.sweep, str) else self.sweep.name
        return sweep_picks(self._db, name, **self.ranking)
