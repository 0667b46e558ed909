"""Filling records, and saving fitted models."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gapfarm.durations import parse_duration
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output, make_folder
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.columns import filled_columns
from gapfarm.filling.request import DEFAULT_MODEL, FillRequest, Pick
from gapfarm.filling.table import filled_frame, write_filled
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument
from gapfarm_orchestrator.api.filler import Filler
from gapfarm_orchestrator.api.stations import StationData

if TYPE_CHECKING:
    from gapfarm_orchestrator.api.sweep import Sweep

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".tsv", ".gz", ".zip", ".png")
_ONLY_STATION = "the station"


def fill(
    data: StationData,
    model: str | Pick | None = None,
    *,
    output: PathLike | None = None,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    intervals: bool = False,
    plot: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A station with its gaps filled and each cell flagged, also written to `output` if given.

    `attrs` holds the `model`, any `notes`, the `counts` of each flag and the `files` written.
    docs/python.md lists the `options`.
    """
    filler, layout = (
        Filler(model, **options),
        _Layout.of(max_gap, replace_suspect, intervals, plot, output),
    )
    path = None if output is None else Path(output).expanduser()
    layout.check_path(path, [*filler.files(data), *([Path(bundle).expanduser()] if bundle else [])])
    if bundle is None:
        request = filler.request(data)
        layout.check_model(request.pick)
        imputation = filler.run({_ONLY_STATION: request})[_ONLY_STATION].imputation
    else:
        if filler.chooses_a_model:
            raise InputError("a bundle brings its own model, parameters and variables")
        loaded = Bundle.read(Path(bundle).expanduser())
        layout.check_model(loaded.about.choice)
        request = FillRequest(loaded.about.choice, filler.input(data, loaded.about.outputs))
        imputation = imputing.apply(loaded, request)
    return layout.deliver(request, imputation, path)


def fill_sweep(
    sweep: "str | Sweep",
    model: str | None = None,
    *,
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    intervals: bool = False,
    plot: bool = False,
    **options: Any,
) -> dict[str, pd.DataFrame]:
    """`fill` for each of a sweep's stations, with its own pick. `output` is a folder."""
    filler = Filler(model, sweep=sweep, **options)
    layout = _Layout.of(max_gap, replace_suspect, intervals, plot, output)
    requests = filler.sweep_requests()
    for request in requests.values():
        layout.check_model(request.pick)
    paths = {} if output is None else _station_paths(Path(output).expanduser(), requests)
    return {
        name: layout.deliver(requests[name], result.imputation, paths.get(name))
        for name, result in filler.run(requests).items()
    }


def export(
    data: StationData, path: PathLike, model: str | Pick | None = None, **options: Any
) -> Bundle:
    """Fit a model and save it at `path`, for `fill` to apply without training."""
    filler = Filler(model, **options)
    check_output(Path(path).expanduser(), filler.files(data))
    request = filler.request(data)
    result = filler.run({_ONLY_STATION: request}, save=True)[_ONLY_STATION]
    bundle = Bundle.of(request, result.saved)
    bundle.write(Path(path).expanduser())
    return bundle


@dataclass(frozen=True)
class _Layout:
    """What the filled table holds, and what is written beside it."""

    max_gap_s: int | None
    replace_suspect: bool
    intervals: bool
    plot: bool

    @classmethod
    def of(
        cls,
        max_gap: str | None,
        replace_suspect: bool,
        intervals: bool,
        plot: bool,
        output: PathLike | None,
    ) -> "_Layout":
        if plot and output is None:
            raise InputError(f"the plot is written beside the output, so give {argument('output')}")
        return cls(parse_duration(max_gap) if max_gap else None, replace_suspect, intervals, plot)

    def check_path(self, path: Path | None, inputs: list[Path]) -> None:
        if path and path.suffix.lower() in _NOT_CSV:
            raise InputError(f"the output is CSV, so call it {path.with_suffix('.csv')}")
        for each in self._files(path):
            check_output(each, inputs)

    def check_model(self, pick: Pick, imputation: Imputation | None = None) -> None:
        """A plug-in need not say beforehand whether it gives intervals: its imputation shows it."""
        gives = pick.entry.gives_intervals if imputation is None else imputation.lower is not None
        if self.intervals and gives is False:
            raise InputError(
                f"{argument('intervals')} cannot be used: {pick.model} gives none; "
                f"{DEFAULT_MODEL} and EMB do"
            )

    def deliver(
        self, request: FillRequest, imputation: Imputation | None, path: Path | None
    ) -> pd.DataFrame:
        assert imputation is not None
        self.check_model(request.pick, imputation)
        record, model = request.input.record, request.pick.model
        columns = filled_columns(
            request.input, imputation, self.max_gap_s, replace_suspect=self.replace_suspect
        )
        frame = filled_frame(record, columns, intervals=self.intervals)
        if path:
            write_filled(frame, record, path)
        if path and self.plot:
            from gapfarm_orchestrator.report.figures.filled import draw_filled

            draw_filled(record, columns, model, path.with_suffix(".png"))
        notes = request.notes
        if any((each.kept & each.column.suspect).any() for each in columns.values()):
            notes.append(
                f"Suspect readings are kept, unless replaced with {argument('replace_suspect')}"
            )
        frame.attrs = {
            "model": model,
            "notes": [*notes, *imputation.notes],
            "counts": {name: Counter(each.flags.tolist()) for name, each in columns.items()},
            "files": list(map(str, self._files(path))),
        }
        return frame

    def _files(self, path: Path | None) -> list[Path]:
        if path is None:
            return []
        return [path, path.with_suffix(".png")] if self.plot else [path]


def _station_paths(folder: Path, stations: Iterable[str]) -> dict[str, Path]:
    """Never a station's bare name, which its own file may have in this very folder."""
    make_folder(folder)
    paths: dict[str, Path] = {}
    for station in stations:
        stem = re.sub(r"[^\w-]+", "_", station)
        while f"{stem}-filled".casefold() in (path.stem.casefold() for path in paths.values()):
            stem += "_"
        paths[station] = folder / f"{stem}-filled.csv"
    return paths
