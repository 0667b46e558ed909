"""Files that are made on request: a sweep's report, its filled stations and its archive."""

import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gapfarm.files import write_csv
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.filling import fill_sweep
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.web.answers import Lane, Lanes

Files: TypeAlias = list[tuple[Path, list[str]]]
"""Each with any notes on what it holds."""
Options: TypeAlias = Mapping[str, Any]


def _report(sweep: Sweep, stem: Path, options: Options) -> Files:
    return [(sweep.report(f"{stem}-report.html", **options)[0], [])]


def _filled(sweep: Sweep, stem: Path, options: Options) -> Files:
    folder = stem.parent / "stations.d"
    frames = fill_sweep(sweep, output=folder, **options)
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
        "Each station's whole record, with its real gaps filled by its own pick.",
        _filled,
        ranked=True,
        trains=True,
    ),
    "results": Kind("Results", "A CSV row for each job, with its errors and costs.", _results),
    "archive": Kind("Archive", "The whole sweep, for `gapfarm import` on any farm.", _archive),
}


@dataclass(frozen=True)
class Download:
    key: str
    options: Options
    fingerprint: str
    """Of the sweep, when this was asked for."""
    making: Future[Files]

    @property
    def files(self) -> Files:
        ready = self.making.done() and not self.making.exception()
        return self.making.result() if ready else []


class Downloads:
    """The latest of each kind for each sweep."""

    def __init__(self, lanes: Lanes, scratch: Path) -> None:
        self._lanes, self._scratch = lanes, scratch
        self._latest: dict[tuple[str, str], Download] = {}

    def latest(self, sweep: str, kind: str) -> Download | None:
        return self._latest.get((sweep, kind))

    def start(self, sweep: Sweep, kind: str, options: Options) -> None:
        if before := self.latest(sweep.name, kind):
            if not before.making.done():
                return
            shutil.rmtree(self._scratch / before.key, ignore_errors=True)
        key, fingerprint = secrets.token_hex(12), sweep.fingerprint()
        task = (_make, sweep.name, kind, self._scratch / key, options)
        lane: Lane = "filling" if KINDS[kind].trains else "writing"
        making = self._lanes.queue(lane, lambda: self._lanes.call(lane, *task)[0])
        self._latest[sweep.name, kind] = Download(key, options, fingerprint, making)

    def file(self, key: str, number: int) -> Path | None:
        files = [path for d in list(self._latest.values()) if d.key == key for path, _ in d.files]
        return files[number] if 0 <= number < len(files) else None


def _make(farm: Farm, name: str, kind: str, folder: Path, options: Options) -> Files:
    folder.mkdir()
    return KINDS[kind].make(farm.sweep(name), folder / re.sub(r"[^\w-]+", "_", name)[:50], options)
