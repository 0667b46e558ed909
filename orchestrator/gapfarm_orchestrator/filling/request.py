"""Works out, from a command's options, what is to be filled, with which model, and where."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gapfarm.data.options import ReadOptions
from gapfarm.data.reading import read_record
from gapfarm.data.record import Record
from gapfarm.errors import InputError, at
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import DEFAULT_MODEL, Pick
from gapfarm.models.interface import Imputation
from gapfarm.settings import Settings
from gapfarm.store.artifacts import load_record
from gapfarm.store.database import Database
from gapfarm.store.stations import load_station, station_names
from gapfarm.store.sweeps import RECORD, find_sweep, station_parts
from gapfarm_mcdm.picks import Picks
from gapfarm_orchestrator.api.ranking import sweep_picks
from gapfarm_orchestrator.cli.output import note
from gapfarm_orchestrator.filling.remote import Delivery, Order, on_workers


@dataclass(frozen=True)
class Request:
    reading: ReadOptions
    options: dict[str, Any]
    model: str | None
    sweep: str | None
    params: dict[str, Any]
    window_s: int | None
    variables: tuple[str, ...]
    neighbours: Sequence[Path]
    on_workers: bool

    def __post_init__(self) -> None:
        if self.sweep is None and (self.on_workers or self.options):
            raise InputError("--on-workers, budgets and prices have a meaning only with --sweep")

    @cached_property
    def db(self) -> Database:
        return Database.open()

    @cached_property
    def picks(self) -> Picks | None:
        return sweep_picks(self.db, self.sweep, **self.options) if self.sweep else None

    def subject(self, files: Sequence[Path], variables: Sequence[str] | None) -> FillInput:
        record = self._record(files, self.reading)
        around = {
            str(path): self._record([path], self.reading.shared()) for path in self.neighbours
        }
        for line in record.notes:
            note(line)
        with at(files[0]):
            return FillInput.of(record, variables, around)

    def order(self, files: Sequence[Path]) -> Order:
        """For one station's files: the named model, or else the sweep's pick for the network."""
        choice = Pick(model=self.model or DEFAULT_MODEL)
        if self.picks:
            station = self.reading.station or files[0].stem
            choice = self.picks.choice(self.model or self.picks.winner(), station)
        if choice.with_neighbours and not self.neighbours:
            note(
                f"In the sweep, {choice.model} had neighbours. Without --neighbour it may do worse."
            )
        choice = choice.settled(self.params, self.window_s)
        return Order(choice, self.subject(files, self.variables or choice.variables))

    def sweep_orders(self) -> dict[str, Order]:
        """For each of the sweep's stations, as its file was when the sweep was last submitted."""
        assert self.picks and self.sweep
        if self.neighbours or self.reading != ReadOptions():
            raise InputError(
                "without a file, the sweep says how stations are read, and their neighbours"
            )
        with self.db.read() as connection:
            stations = station_parts(connection, find_sweep(connection, self.sweep).id)
            records = {name: load_record(connection, p[RECORD]) for name, p in stations.items()}
        orders = {}
        for name, record in records.items():
            choice = self.picks.choice(self.model or self.picks.winner(name), name)
            around = {n: r for n, r in records.items() if n != name and choice.with_neighbours}
            with at(f'station "{name}"'):
                subject = FillInput.of(record, self.variables or choice.variables, around)
            orders[name] = Order(choice.settled(self.params, self.window_s), subject)
        return orders

    def answers(self, orders: dict[str, Order]) -> dict[str, Imputation]:
        sent = self._from_workers(orders)
        return {
            name: sent[name].answer
            if name in sent
            else imputing.impute(order.choice, order.subject)
            for name, order in orders.items()
        }

    def bundle(self, name: str, order: Order) -> Bundle:
        if sent := self._from_workers({name: order}):
            return Bundle.of(order.choice, order.subject, sent[name].saved)
        return imputing.export(order.choice, order.subject)

    def _from_workers(self, orders: dict[str, Order]) -> dict[str, Delivery]:
        for order in orders.values():
            imputing.check_suits(order.choice, order.subject)
        helpless = importlib.util.find_spec("pypots") is None and not Settings.from_env().embedded
        away = {
            name: order
            for name, order in orders.items()
            if self.on_workers or (helpless and order.choice.entry.runtime != "numpy")
        }
        if not (away and self.picks):
            return {}
        return on_workers(self.db, self.picks.spec, self.picks.hardware, away)

    def _record(self, files: Sequence[Path], reading: ReadOptions) -> Record:
        """A name that is no file may be a stored station's."""
        name = str(files[0])
        if len(files) == 1 and not files[0].exists() and name in station_names(self.db):
            return load_station(self.db, name)
        return read_record(files, reading)
