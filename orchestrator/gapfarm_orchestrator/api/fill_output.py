"""What a fill hands over: its table, and the files that are written."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.errors import InputError
from gapfarm.files import check_output, make_folder, replacing
from gapfarm.filling import formats
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.request import DEFAULT_MODEL, FillRequest
from gapfarm.filling.table import FilledTable
from gapfarm.wording import argument

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.filling.growing.appending import Appended


@dataclass(frozen=True)
class Written:
    """A fill that is done. Only its `frame` needs pandas."""

    table: "FilledTable | Appended"
    attrs: dict[str, Any]

    @property
    def frame(self) -> "pd.DataFrame":
        frame = self.table.frame
        frame.attrs = self.attrs
        return frame


@dataclass(frozen=True)
class FillOutput:
    path: Path | None
    intervals: bool
    gaps: bool
    plot: bool

    @property
    def files(self) -> list[Path]:
        if self.path is None:
            return []
        beside = {".gaps.csv": self.gaps, ".png": self.plot}
        extras = [self.path.with_suffix(suffix) for suffix, wanted in beside.items() if wanted]
        return [*formats.files_of(self.path), *extras]

    def check_files(self, inputs: Sequence[Path]) -> None:
        if self.path:
            check_output(self.path, inputs)
            formats.format_of(self.path)
        elif self.plot:
            raise InputError(f"the plot is written beside the output, so give {argument('output')}")
        for each in self.files:
            check_output(each, inputs)

    def check_request(self, request: FillRequest) -> None:
        """What would otherwise be found only after the training."""
        if self.path:
            formats.check_fits(self.path, len(request.input.record))
        self._check_intervals(request, request.pick.entry.gives_intervals)

    def write(self, filled: FilledRecord, about: Mapping[str, Any]) -> Written:
        """Write the files, if there is a path, and give the table."""
        # A plug-in need not say beforehand whether it gives intervals.
        self._check_intervals(filled.request, filled.closest.lower is not None)
        table = FilledTable(filled.record, filled.columns, self.intervals)
        counts = {name: Counter(each.flags.tolist()) for name, each in filled.columns.items()}
        attrs = attributes(about, self.files) | {"counts": counts}
        if self.path:
            table.write(self.path, about)
        if self.gaps:
            from gapfarm.filling.gaps import list_gaps

            gaps = list_gaps(filled)
            attrs["gaps"] = gaps.to_dict("records")
            if self.path:
                with replacing(self.path.with_suffix(".gaps.csv")) as draft:
                    formats.write_csv(gaps, draft)
        if self.path and self.plot:
            from gapfarm_orchestrator.report.figures.filled import draw_filled

            model = filled.request.pick.model
            draw_filled(filled.record, filled.columns, model, self.path.with_suffix(".png"))
        return Written(table, attrs)

    def _check_intervals(self, request: FillRequest, gives_them: bool | None) -> None:
        if self.intervals and gives_them is False:
            raise InputError(
                f"{argument('intervals')} cannot be used: {request.pick.model} gives none; "
                f"{DEFAULT_MODEL} and EMB do"
            )


def attributes(about: Mapping[str, Any], files: Sequence[Path]) -> dict[str, Any]:
    """A frame's `attrs`. They are JSON values, or pandas could not save or join the frame."""
    paths = list(map(str, files))
    return {"model": about["model"], "notes": about["notes"], "about": about, "files": paths}


def station_paths(folder: Path, stations: Iterable[str], *, stems: bool = False) -> dict[str, Path]:
    """Never a station's bare name, which its own file may have in this very folder.

    Names that are files' `stems` keep their spaces and dots.
    """
    if folder.suffix.lower() in formats.FORMATS and not folder.is_dir():
        raise InputError(f"several stations are written into a folder, and {folder} names a file")
    make_folder(folder)
    paths: dict[str, Path] = {}
    for station in stations:
        stem = re.sub(r'[\\/:*?"<>|\x00-\x1f]+' if stems else r"[^\w-]+", "_", station)
        while f"{stem}-filled".casefold() in (path.stem.casefold() for path in paths.values()):
            stem += "_"
        paths[station] = folder / f"{stem}-filled.csv"
    return paths
