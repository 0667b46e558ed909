"""Turns the keywords of `fill` and `export` into what the core's `fill` takes.

That is a loader, a model for each station, and a place to run it. With a sweep, all three may come
from the farm.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data import loading
from gapfarm.data.loading import Loader, Station, StationData
from gapfarm.data.quality.checks import QualityOptions
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, unknown
from gapfarm.files import PathLike
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.extent import Extent, Moment
from gapfarm.filling.fill import Model
from gapfarm.filling.filled import FillRules
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.pick import DEFAULT_MODEL, Pick
from gapfarm.forms import listed
from gapfarm.models import catalogue
from gapfarm.models.interface import Imputation
from gapfarm.models.own.file import ModelFile, is_file_name
from gapfarm.models.runtimes import has_worker_extra
from gapfarm.settings import Settings
from gapfarm.wording import argument
from gapfarm_orchestrator.api.ranking import sweep_picks
from gapfarm_orchestrator.api.stations import stored_record

if TYPE_CHECKING:  # a fill that needs no farm does not import the database's libraries
    import pandas as pd

    from gapfarm.store.database import Database
    from gapfarm_mcdm.picks import Picks
    from gapfarm_orchestrator.api.sweep import Sweep
    from gapfarm_orchestrator.sweeps.status import Progress


class FillOptions:
    """The options that every way to fill shares, and `export` too: see docs/python.md."""

    def __init__(
        self,
        model: PathLike | Pick | None = None,
        *,
        sweep: "str | Sweep | None" = None,
        params: Mapping[str, Any] | None = None,
        window: str | None = None,
        variables: Sequence[str] | None = None,
        neighbours: Sequence[StationData] = (),
        reference: "PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame] | None" = None,
        on_workers: bool = False,
        accept_code: bool | None = None,
        progress: "Progress | None" = None,
        **others: Any,
    ) -> None:
        model = os.fspath(model) if isinstance(model, os.PathLike) else model
        if not isinstance(model, str | Pick | None):
            raise InputError(
                f"the model must be a name or a .py file's path, not {type(model).__name__}"
            )
        self._accept_code = accept_code
        """Whether a sweep's code may run in this process. By default, if this user submitted it."""
        self._model, self._sweep, self._params = model, sweep, dict(params or {})
        self._window_s = None if window is None else parse_duration(window)
        self._variables = tuple(listed(variables)) if variables is not None else ()
        self.on_workers, self._progress, self._stays_here = on_workers, progress, False
        self._loading = {key: others.pop(key) for key in loading.OPTIONS if key in others}
        self._loading |= {"neighbours": neighbours, "reference": reference}
        self._ranking = others
        for key in [*others, *(["on_workers"] if on_workers else [])]:
            from gapfarm_mcdm.preferences import OPTIONS as RANKING_OPTIONS

            known = [*signature(FillOptions).parameters, *RANKING_OPTIONS, *loading.OPTIONS]
            if key not in known:
                raise InputError(unknown("argument", key, known))
            if sweep is None:
                raise InputError(f"{argument(key)} has a meaning only with {argument('sweep')}")

    def keep_here(self, option: str) -> None:
        """For an option under which no model can be left to the farm's workers."""
        if self.on_workers:
            raise InputError(f"{argument('on_workers')} cannot be used with {argument(option)}")
        self._stays_here = True

    def rules(
        self,
        max_gap: str | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        **decided: bool,
    ) -> FillRules:
        max_gap_s = None if max_gap is None else parse_duration(max_gap)
        return FillRules(self._variables, max_gap_s, extent=Extent.of(start, end), **decided)

    def loader(self, *stations: Station) -> Loader:
        def stored(name: str) -> Any:
            return stored_record(name, None if self._sweep is None else self._db)

        return replace(Loader.of(*stations, **self._loading), stored=stored)

    def sweeps_loader(self) -> Loader:
        """Of the sweep's stations, as their files were when it was last submitted."""
        from gapfarm.store.artifacts import sweep_records

        spec = self._picks.spec
        with self._db.read() as connection:
            records = sweep_records(connection, spec.name)
        loader = self.loader(*(Station(record, name) for name, record in records.items()))
        first, own = loader.stations[0], loader.quality
        is_stated = first.reading.model_dump(exclude_defaults=True)
        if is_stated or first.reference or len(loader.stations) > len(records):
            raise InputError(
                "without a file, the sweep says how stations are read, and what else models see"
            )
        quality = QualityOptions(
            skip_checks=spec.skip_checks + own.skip_checks, marks=spec.marks + own.marks
        )
        return replace(loader, quality=quality)

    def model(self, bundle: PathLike | None) -> Model:
        """A bundle, or else the model that was named or that the sweep picks for its network."""
        if bundle is None:
            return self.pick
        other_model = self._model and not self._file
        if other_model or self._sweep or self._params or self._window_s or self._variables:
            raise InputError("a bundle brings its own model, parameters and variables")
        return Bundle.read(Path(bundle).expanduser()).with_code_from(self._file)

    @property
    def model_files(self) -> list[Path]:
        """The user's own model file, if they named one."""
        model = self._model if isinstance(self._model, str) else ""
        return [Path(model.strip()).expanduser()] if is_file_name(model) else []

    @cached_property
    def _file(self) -> ModelFile | None:
        return next(map(ModelFile.read, self.model_files), None)

    def pick(self, station: str, *, own: bool = False) -> Pick:
        """With `own`, the sweep's winner at this station and not that of its network."""
        if isinstance(self._model, Pick):
            pick = self._model
        elif self._sweep is not None:
            model = self._model or self._picks.winner(station if own else None)
            pick = self._picks.pick(self._as_in_sweep(self._file) if self._file else model, station)
        elif self._file:
            catalogue.check_name_is_free(self._file.name)
            pick = Pick(model=self._file.name, source=self._file.source)
        else:
            pick = Pick(model=self._model or DEFAULT_MODEL)
        if pick.source is not None and not (self._file or self._accept_code):
            self._check_consent(pick, pick.source)
        if self._sweep is not None:
            from gapfarm_orchestrator.report.text.conditions import race_doubts

            spec = self._picks.spec
            doubts = () if self._model else tuple(race_doubts(self._picks.ranking))
            origin = {"sweep": spec.name, "with_reference": spec.has_reference, "doubts": doubts}
            pick = pick.model_copy(update=origin)
        if self._variables:  # Whoever names the variables asks this model for them.
            pick = pick.model_copy(update={"variables": None})
        return pick.settled(self._params, self._window_s)

    def _as_in_sweep(self, file: ModelFile) -> str:
        """Its name there. The sweep's scores and parameters are those of the text that it ran."""
        spec = self._picks.spec
        if spec.code.get(file.name) != file.source:
            how = "has been edited since it was in" if file.name in spec.code else "was not in"
            raise InputError(
                f'{file.file_name} {how} "{spec.name}"; run the sweep with it, '
                f"or leave out {argument('sweep')}"
            )
        return file.name

    def _check_consent(self, pick: Pick, source: str) -> None:
        """For code that came with a sweep, and not from a file that the user has named."""
        from gapfarm_orchestrator.sweeps import consent

        if self._sweep is None:
            if self._accept_code is False or not consent.is_remembered(Settings.from_env(), source):
                raise consent.refusal("the pick", [pick.model])
            return
        spec = self._picks.spec
        if spec.awaits_consent:
            raise consent.refusal(f'the imported sweep "{spec.name}"', [pick.model])
        is_own = self._accept_code is None and consent.is_remembered(self._db.settings, source)
        if not (is_own or self._needs_a_worker(pick)):
            otherwise = f", or leave it to the farm with {argument('on_workers')}"
            raise consent.refusal(f'"{spec.name}"', [pick.model], otherwise)

    def run(
        self, inputs: Mapping[str, FillInput], *, in_parallel: bool = False
    ) -> Iterator[tuple[str, Imputation]]:
        """Fit each model and impute with it, here or on the farm's workers."""
        away = {n: each.for_pick() for n, each in inputs.items() if self._needs_a_worker(each.pick)}
        if away:
            from gapfarm_orchestrator.api.remote import on_workers

            for name, (closest, _) in on_workers(
                self._db, self._picks, away, self._progress
            ).items():
                yield name, imputing.completed(inputs[name], closest)
        if here := {name: each for name, each in inputs.items() if name not in away}:
            yield from imputing.on_all_cores(here) if in_parallel else imputing.in_turn(here)

    def fit_and_save(self, given: FillInput, *, with_graph: bool) -> bytes | None:
        if not self._needs_a_worker(given.pick):
            return imputing.fit_and_save(given, with_graph=with_graph)
        from gapfarm_orchestrator.api.remote import on_workers

        inputs = {"the station": given}
        [(_, saved)] = on_workers(
            self._db, self._picks, inputs, self._progress, with_graph
        ).values()
        return saved

    def _needs_a_worker(self, pick: Pick) -> bool:
        if self._sweep is None or self.on_workers or self._stays_here:
            return self.on_workers
        if pick.source is not None and self._accept_code is False:
            return True
        entry = pick.entry
        lacks_torch = entry.fills_with_torch and not has_worker_extra()
        cannot_run_here = entry.lacks_extra if entry.extra else lacks_torch
        return cannot_run_here and not self._db.settings.embedded

    @cached_property
    def _db(self) -> "Database":
        from gapfarm_orchestrator.api.farm import Farm

        sweep = self._sweep
        return Farm().db if sweep is None or isinstance(sweep, str) else sweep.db

    @cached_property
    def _picks(self) -> "Picks":
        assert self._sweep is not None
        name = self._sweep if isinstance(self._sweep, str) else self._sweep.name
        return sweep_picks(self._db, name, **self._ranking)
