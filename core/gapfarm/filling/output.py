"""The one way out for a filled station: the files that are written, in any format."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from gapfarm.data.loading import Loader, StationData, paths_of
from gapfarm.data.record import Record
from gapfarm.errors import InputError
from gapfarm.files import check_output, make_folder, replacing
from gapfarm.filling import filled_table, formats
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.filled_table import list_gaps
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.pick import DEFAULT_MODEL, Pick
from gapfarm.wording import argument

MOST_DRAWS = 1000
_TABLES: dict[str, Callable[..., formats.Table]] = {
    formats.CSV: filled_table.for_text,
    formats.XLSX: filled_table.for_sheet,
    formats.PARQUET: filled_table.as_frame,
}


@dataclass(frozen=True)
class FillOutput:
    """The files that the user has asked for: the filled table, and those beside it."""

    path: Path | None = None
    """None where the caller wants only the table."""
    intervals: bool = False
    gaps: bool = False
    plot: bool = False
    """The orchestrator draws it, in the style of its other figures."""
    draws: int | None = None

    def __post_init__(self) -> None:
        if self.draws is not None:
            check_draws(self.draws, argument("draws"))

    @property
    def files(self) -> list[Path]:
        if self.path is None:
            return []
        beside = {".gaps.csv": self.gaps, ".png": self.plot, ".draws.csv": self.draws}
        extras = [self.path.with_suffix(suffix) for suffix, wanted in beside.items() if wanted]
        return [*formats.files_of(self.path), *extras]

    def check_files(self, inputs: Sequence[Path]) -> None:
        if self.path:
            check_output(self.path, inputs)
            formats.format_of(self.path)
        elif self.plot or self.draws:
            what = "the plot is" if self.plot else "the draws are"
            raise InputError(f"{what} written beside the output, so give {argument('output')}")
        for each in self.files:
            check_output(each, inputs)

    def check_input(self, given: FillInput) -> None:
        """What would otherwise be found only after the training."""
        if self.path:
            formats.check_fits(self.path, len(given.record))
        self._check_intervals(given.pick, given.pick.entry.gives_intervals)

    def write(self, filled: FilledRecord) -> dict[str, Any]:
        """Write the files, if there is a path, and give the `attrs` of the station's frame."""
        # A plug-in need not say beforehand whether it gives intervals.
        self._check_intervals(filled.given.pick, filled.closest.lower is not None)
        attrs = attributes(filled.about, self.files) | {"counts": filled.counts}
        if self.path:
            self._write_table(filled, self.path)
        if self.gaps:
            gaps = list_gaps(filled)
            attrs["gaps"] = gaps.to_dict("records")
            if self.path:
                with replacing(self.path.with_suffix(".gaps.csv")) as draft:
                    formats.write_csv(gaps, draft)
        if self.path and self.draws:
            attrs["notes"] = [*attrs["notes"], *filled.notes_on_draws]
            tables = filled_table.draws(
                filled, filled_table.for_text(filled, intervals=False), self.draws
            )
            with replacing(self.path.with_suffix(".draws.csv")) as draft:
                for number, each in enumerate(tables):
                    formats.write_csv(each, draft, continued=number > 0)
        return attrs

    def _write_table(self, filled: FilledRecord, path: Path) -> None:
        about, kind = with_other_columns(filled), formats.format_of(path)
        if kind == formats.NETCDF:
            from gapfarm.filling.netcdf_output import write_netcdf

            record, columns = filled.record, filled.columns
            write_netcdf(record, columns, filled.carried, about, path, intervals=self.intervals)
        else:
            formats.write_table(_TABLES[kind](filled, intervals=self.intervals), about, path)

    def _check_intervals(self, pick: Pick, gives_them: bool | None) -> None:
        if self.intervals and gives_them is False:
            raise InputError(
                f"{argument('intervals')} cannot be used: {pick.model} gives none; "
                f"{DEFAULT_MODEL} and EMB do"
            )


def check_draws(count: object, name: str) -> None:
    if (
        not isinstance(count, Integral)
        or isinstance(count, bool)
        or not 1 <= int(count) <= MOST_DRAWS
    ):
        raise InputError(f"{name} takes a whole number from 1 to {MOST_DRAWS:,}")


def with_other_columns(filled: FilledRecord) -> dict[str, Any]:
    """The provenance of a file, which also has the columns that were carried along."""
    others = {n: {"column": c.source, "unit": c.unit or None} for n, c in filled.carried.items()}
    return {**filled.about, "other_columns": others}


def attributes(about: Mapping[str, Any], files: Sequence[Path]) -> dict[str, Any]:
    """A frame's `attrs`. They are JSON values, or pandas could not save or join the frame."""
    paths = list(map(str, files))
    return {"model": about["model"], "notes": about["notes"], "about": about, "files": paths}


def station_paths(
    folder: Path, stations: Iterable[str], *, stems: bool = False, kind: str = "filled"
) -> dict[str, Path]:
    """Never a station's bare name, which its own file may have in this very folder.

    Names that are files' `stems` keep their spaces and dots.
    """
    if folder.suffix.lower() in formats.FORMATS and not folder.is_dir():
        raise InputError(f"several stations are written into a folder, and {folder} names a file")
    make_folder(folder)
    paths: dict[str, Path] = {}
    for station in stations:
        stem = re.sub(r'[\\/:*?"<>|\x00-\x1f]+' if stems else r"[^\w-]+", "_", station)
        while f"{stem}-{kind}".casefold() in (path.stem.casefold() for path in paths.values()):
            stem += "_"
        paths[station] = folder / f"{stem}-{kind}.csv"
    return paths


# --- Provenance: what a filled file was made from, and how.


Source: TypeAlias = dict[str, str]
"""An input's `role`, `name` and `sha256`."""


def stated_options(loader: Loader) -> dict[str, Any]:
    """What the user said of reading and checking."""
    options = (loader.stations[0].reading, loader.quality)
    reading, quality = (each.model_dump(mode="json", exclude_defaults=True) for each in options)
    return reading | quality


def input_files(model: object) -> list[Path]:
    return [model.path] if isinstance(model, Bundle) and model.path else []


def input_sources(
    loader: Loader, inputs: Mapping[str, FillInput], model: object, *, growing: bool = False
) -> dict[str, list[Source]]:
    """By the name of each station that is filled.

    Files that are `growing` get no hash, which would take reading all of them.
    """

    def described(data: StationData, name: str | None) -> list[Source]:
        if record := loader.record_of(data):
            return [{"name": name or "a stored station", "sha256": _digest(record)}]
        if growing:
            return [{"name": path.name} for path in paths_of(data)]
        return _hashed(data)

    stations = [described(station.data, station.name) for station in loader.stations]
    names = [*inputs, *[""] * (len(stations) - len(inputs))]
    shared = {
        "reference": [each for part in loader.stations[0].reference for each in _hashed(part)],
        "marks": _hashed(loader.marks_file or ()),
        "bundle": _hashed(input_files(model)),
    }
    found = {}
    for (name, given), own in zip(inputs.items(), stations, strict=False):
        lenders = [s for n, s in zip(names, stations, strict=True) if not n or n in given.lenders]
        roles = {"station": own, "neighbour": [each for s in lenders for each in s], **shared}
        found[name] = [{"role": role, **each} for role, listed in roles.items() for each in listed]
    return found


def _hashed(data: StationData) -> list[Source]:
    if isinstance(data, str | Path | list | tuple) or paths_of(data):
        return [{"name": path.name, "sha256": _digest(path)} for path in paths_of(data)]
    return [{"name": "a DataFrame", "sha256": _digest(data)}]


def _digest(given: Any) -> str:
    """A file has the hash that `sha256sum` gives, and anything else a hash of its content."""
    digest = hashlib.sha256()
    if isinstance(given, Path):
        with given.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    elif isinstance(given, Record):
        digest.update(given.to_bytes())
    else:
        import pandas as pd

        digest.update(str(list(given.columns)).encode())
        for cells in (given.index.to_series(), *(cells for _, cells in given.items())):
            cells = cells.astype(str) if cells.dtype == object else cells
            digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    return digest.hexdigest()
