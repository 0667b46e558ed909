"""Sweeps with errors and costs of a test's choosing, written into a real store."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import product

import numpy as np

from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.measurement import HardwareFacts
from gapfarm.models.interface import Imputation
from gapfarm.scoring.scores import score
from gapfarm.store import artifacts, sweeps, tables, workers
from gapfarm.store.database import Database
from gapfarm.sweep_spec import SweepSpec
from gapfarm_mcdm.decision import decide
from gapfarm_mcdm.load import load_sweep
from gapfarm_mcdm.preferences import Preferences

UNITS = {"air_temp": "°C", "rel_humidity": "%", "wind_sin": "m/s", "wind_cos": "m/s"}
SPREADS = [5, 20, 2, 2]
FACTS = HardwareFacts("made", None, "cpu", 1, None, None, None)


@dataclass(frozen=True)
class Run:
    """All about a job but its errors."""

    fit_s: float = 0.0
    impute_s: float = 0.001
    ram_mb: float = 500.0
    rss_mb: float | None = None
    power_w: float | None = None
    state: str = "done"
    worker: str = "one"
    role: str = "compact"
    note: str | None = None
    disturbed: str | None = None
    measured: bool = True
    hardware: str | None = None
    """The class that it is for, if its worker is a helper."""

    def costs(self):
        if not self.measured:
            return {}
        costs = {"fit_s": self.fit_s, "impute_s": self.impute_s, "ram_mb": self.ram_mb}
        costs["rss_mb"] = self.rss_mb
        for phase in ("fit", "impute") if self.power_w else ():
            costs[f"{phase}_power_w"] = self.power_w
            costs[f"{phase}_energy_j"] = self.power_w * costs[f"{phase}_s"]
        return costs


@lru_cache(maxsize=100)
def scored_rows(series, mask):
    """The rows with a scored cell, and the case's scaling: all that scoring a job needs."""
    return np.flatnonzero(mask.scored.any(axis=1)), Scaling.of(mask.hide(series).values)


class MadeSweep:
    """Each case hides 2% of the cells, and one block in each variable."""

    def __init__(
        self,
        db=None,
        stations=("hill", "port"),
        repeats=3,
        scenarios=("mixed",),
        rows=600,
        block=48,
        name="made",
        deployed=False,
        parts=(sweeps.TEST,),
    ):
        self.db, self.name = db or Database.open(), name
        self.generator = np.random.default_rng(7)
        self.workers, self.cases, self.hardware = {}, {}, []
        self.series = {station: self._series(rows) for station in stations}
        spec = SweepSpec(
            name=self.name, stations=list(stations), repeats=repeats, deployed=deployed
        )
        with self.db.write() as connection:
            self.id = sweeps.save_sweep(
                connection, self.name, spec=spec.model_dump(mode="json"), hardware=[], planned=True
            ).id
            digests = {
                name: dict.fromkeys(parts, artifacts.save_series(connection, series))
                for name, series in self.series.items()
            }
            sweeps.set_stations(connection, self.id, digests)
            for case in product(stations, scenarios, range(repeats)):
                mask = self.cases[case] = self._mask(rows, block)
                slot = f"{artifacts.TEST_MASK}{case}"
                job_id = self._job(connection, case, "mask", slot, kind="mask")
                self._keep(connection, job_id, artifacts.MASK, mask.to_bytes())

    def decide(self, **options):
        return decide(load_sweep(self.name, self.db), Preferences.of(**options))

    def change(self, **columns):
        with self.db.write() as connection:
            sweeps.save_sweep(connection, self.name, **columns)

    def join(self, worker, hardware="orin", facts=FACTS, **reference):
        with self.db.write() as connection:
            if hardware not in self.hardware:
                self.hardware.append(hardware)
                if hardware not in workers.hardware_facts(connection):
                    row = {"name": hardware, "facts": asdict(facts)}
                    connection.execute(tables.hardware_classes.insert(), row)
                sweeps.save_sweep(connection, self.name, hardware=self.hardware)
            row = {"name": worker, "host": worker, "hardware": hardware, **reference}
            row |= {"versions": {}, "board": {}, "started_at": 0, "alive_until": 0}
            added = connection.execute(tables.workers.insert(), row)
            self.workers[worker] = added.inserted_primary_key[0], hardware

    def add(self, model, error, where=lambda station, scenario, repeat: True, **run):
        """Jobs that are off by `error` z-units: a number, an array, or a function of the case."""
        if not self.workers:
            self.join("one")
        with self.db.write() as connection:
            for case in self.cases:
                if where(*case):
                    off = error(*case) if callable(error) else error
                    self._result(connection, model, case, off, Run(**run))

    def deploy(self, model, *, worker="one", tuned=False, state="done", power_w=None, **costs):
        """The job that measures it as deployed. `costs` are columns of its attempt."""
        worker_id, hardware = self.workers[worker]
        role = "deployed tuned" if tuned else "deployed"
        columns = {"kind": "deploy", "model": model, "hardware": hardware, "state": state}
        attempt = {"number": 1, "worker_id": worker_id, "started_at": 0, "outcome": state}
        if state == "done":
            attempt |= {"startup_ram_mb": 90, "ram_mb": 100, **costs}
        else:
            attempt |= {"error": "over 60 s"}
        for phase in ("startup", "impute") if power_w else ():
            attempt[f"{phase}_power_w"] = power_w
            attempt[f"{phase}_energy_j"] = power_w * costs[f"{phase}_s"]
        with self.db.write() as connection:
            slot = f"{role}/{model}/{hardware}"
            job_id = self._job(connection, min(self.cases), role, slot, params={}, **columns)
            if state != "queued":
                connection.execute(tables.attempts.insert(), {"job_id": job_id, **attempt})

    def _result(self, connection, model, case, error, run):
        worker_id, own_class = self.workers[run.worker]
        hardware = run.hardware or own_class
        kind = "trial" if run.role == "trial" else "benchmark"
        slot = f"{run.role}/{case}/{model}/{hardware}"
        columns = {"kind": kind, "model": model, "hardware": hardware, "state": run.state}
        job_id = self._job(connection, case, run.role, slot, run.note, params={}, **columns)
        attempt = {"job_id": job_id, "number": 1, "worker_id": worker_id, "started_at": 0}
        if run.state == "failed":
            attempt |= {"outcome": "failed", "cause": "timeout", "error": "over 60 s"}
            connection.execute(tables.attempts.insert(), attempt)
        if run.state != "done":
            return
        series, mask = self.series[case[0]], self.cases[case]
        kept, scaling = scored_rows(series, mask)
        series, scored = replace(series, values=series.values[kept]), mask.scored[kept]
        fills = scaling.to_z(series.values) + np.broadcast_to(error, mask.scored.shape)[kept]
        pooled, by_variable = score(series, Imputation(fills), scored, scaling)
        attempt |= {"outcome": "done", "disturbed": run.disturbed, **asdict(pooled), **run.costs()}
        connection.execute(tables.attempts.insert(), attempt)
        rows = [{"job_id": job_id, "attempt": 1, **asdict(each)} for each in by_variable]
        connection.execute(tables.variable_scores.insert(), rows)
        self._keep(connection, job_id, artifacts.FILLS, Imputation(fills[scored]).to_bytes())

    def _job(self, connection, case, role, slot, note=None, **columns):
        job = {"key": self.name + slot, "hardware": "", "state": "done", "attempts": 1, "seed": 0}
        job |= {"series": self.series[case[0]].digest, "spec": {}, "work": 1, "timeout_s": 60}
        job |= {"requirement": "", **columns}
        job["result"] = 1 if job["state"] == "done" else None
        [job_id] = connection.execute(tables.jobs.insert(), job).inserted_primary_key
        link = dict(zip(("station", "scenario", "repeat"), case, strict=True))
        link |= {"sweep_id": self.id, "slot": slot, "job_id": job_id, "role": role, "note": note}
        connection.execute(tables.links.insert(), link | {"fitted_on": "target", "timeout_s": 60})
        return job_id

    def _keep(self, connection, job_id, name, data):
        row = {"job_id": job_id, "attempt": 1, "name": name, "data": data}
        connection.execute(tables.artifacts.insert(), row)

    def _series(self, rows):
        values = self.generator.normal(size=(rows, len(UNITS))) * SPREADS
        return Series(datetime(2024, 1, 1), 900, tuple(UNITS), tuple(UNITS.values()), values)

    def _mask(self, rows, block):
        scored = self.generator.random((rows, len(UNITS))) < 0.02
        for column in scored.T:
            start = self.generator.integers(rows - block + 1)
            column[start : start + block] = True
        return Mask(scored, np.zeros_like(scored))
