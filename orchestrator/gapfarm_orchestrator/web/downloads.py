"""Files that are made on request: a sweep's report, its filled stations and its archive."""

import re
import secrets
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gapfarm.files import write_csv
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.filling import fill_sweep
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.web.answers import WorkKind, WorkQueues
from gapfarm_orchestrator.web.controls import Controls, options_of

Files: TypeAlias = list[tuple[Path, list[str]]]
"""Each with any notes on what it holds."""
Options: TypeAlias = Mapping[str, Any]

_MOST_KEPT = 24


def _report(sweep: Sweep, stem: Path, options: Options) -> Files:
    return [(sweep.report(f"{stem}-report.html", **options)[0], [])]


def _filled(sweep: Sweep, stem: Path, options: Options) -> Files:
    folder = stem.parent / "stations.d"
    frames = fill_sweep(sweep, output=folder, accept_code=False, **options)
    zipped = Path(shutil.make_archive(f"{stem}-filled", "zip", folder))
    return [(zipped, ["all of them, with their provenance"])] + [
        (Path(attrs["files"][0]), [f"filled by {attrs['model']}", *attrs["notes"]])
        for attrs in (frame.attrs for frame in frames.values())
    ]


def _results(sweep: Sweep, stem: Path, options: Options) -> Files:
    rows, path = sweep.result_rows(), Path(f"{stem}-results.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, rows.columns, rows.flat())
    return [(path, [])]


def _archive(sweep: Sweep, stem: Path, options: Options) -> Files:
    return [(sweep.archive(f"{stem}-archive.zip"), [])]


@dataclass(frozen=True)
class Kind:
    title: str
    about: str
    make: Callable[[Sweep, Path, Options], Files]
    ranked: bool = False
    """Whether the ranking's controls decide what it holds."""
    trains: bool = False
    """Whether it fits models, maybe on the workers, which the read-only token may not ask for."""


KINDS = {
    "report": Kind(
        "Report", "One HTML page with the ranking, every figure and table.", _report, ranked=True
    ),
    "filled": Kind(
        "Filled files",
        "Each station's whole record, filled by its own pick and the default model. "
        "“Fill” offers a choice of variables, other formats and summaries.",
        _filled,
        ranked=True,
        trains=True,
    ),
    "results": Kind("Results", "A CSV row for each job, with its errors and costs.", _results),
    "archive": Kind("Archive", "The whole sweep, for `gapfarm import` on any farm.", _archive),
}


@dataclass(frozen=True)
class Order:
    """What a viewer asks for. Those who ask for the same get the same files."""

    serial: int
    """The sweep's, since its name may pass to another."""
    kind: str
    controls: Controls

    @classmethod
    def of(cls, serial: int, kind: str, controls: Controls) -> "Order":
        return cls(serial, kind, controls if KINDS[kind].ranked else ())


@dataclass(frozen=True)
class Download:
    key: str
    fingerprint: str
    """Of the sweep, when this was asked for."""
    making: Future[Files]

    @property
    def files(self) -> Files:
        ready = self.making.done() and not self.making.exception()
        return self.making.result() if ready else []


class Downloads:
    """Files stay until newer ones of the same order are ready, or many other orders have come."""

    def __init__(self, queues: WorkQueues, scratch: Path) -> None:
        self._queues, self._scratch = queues, scratch
        self.tried: dict[Order, Download] = {}
        """The latest for each order, which may be under way or have failed."""
        self.ready: dict[Order, Download] = {}
        self._lock = threading.RLock()

    def start(self, sweep: Sweep, kind: str, controls: Controls) -> None:
        order, fingerprint = Order.of(sweep.serial(), kind, controls), sweep.fingerprint()
        key = secrets.token_hex(12)
        task = (_make, sweep.name, order, self._scratch / key)
        work_kind: WorkKind = "training" if KINDS[kind].trains else "writing"
        with self._lock:
            if order in self.tried and not self.tried[order].making.done():
                return
            making = self._queues.queue(work_kind, lambda: self._queues.call(work_kind, *task)[0])
            self.tried[order] = download = Download(key, fingerprint, making)
            making.add_done_callback(lambda _: self._settle(order, download))

    def file(self, key: str, number: int) -> Path | None:
        files = [path for d in list(self.ready.values()) if d.key == key for path, _ in d.files]
        return files[number] if 0 <= number < len(files) else None

    def _settle(self, order: Order, download: Download) -> None:
        with self._lock:
            if download.making.cancelled() or not download.files:
                spent = [download]
            else:
                spent = [self.ready.pop(order)] if order in self.ready else []
                self.ready[order] = download
                spent += [self.ready.pop(old) for old in list(self.ready)[:-_MOST_KEPT]]
                self.tried.pop(order, None)
        for each in spent:
            shutil.rmtree(self._scratch / each.key, ignore_errors=True)


def _make(farm: Farm, name: str, order: Order, folder: Path) -> Files:
    folder.mkdir()
    stem = folder / re.sub(r"[^\w-]+", "_", name)[:50]
    return KINDS[order.kind].make(farm.sweep(name), stem, options_of(order.controls))
