"""Writes a filled record and its plot, and says what was done."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gapfarm.errors import InputError
from gapfarm.filling.columns import filled_columns
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import DEFAULT_MODEL
from gapfarm.filling.table import filled_frame, write_csv
from gapfarm.models.interface import Imputation
from gapfarm_orchestrator.cli.output import console, note, say, table

_FLAGS = ("observed", "filled", "rejected", "empty")


@dataclass(frozen=True)
class Writer:
    max_gap_s: int | None
    intervals: bool

    def write(
        self, model: str, subject: FillInput, answer: Imputation, path: Path, plot: Path | None
    ) -> None:
        if self.intervals and answer.lower is None:
            raise InputError(f"--intervals: {model} gives none; {DEFAULT_MODEL} and EMB do")
        cells = filled_columns(subject, answer, self.max_gap_s)
        write_csv(filled_frame(subject.record, cells, intervals=self.intervals), path)
        if plot:
            from gapfarm_orchestrator.report.figures.filled import draw_filled

            draw_filled(subject.record, cells, model, plot)
        for line in answer.notes:
            note(line)
        if subject.left_out:
            note(f"Not written, unless named with --variables: {', '.join(subject.left_out)}")
        counts = {name: Counter(column.flags.tolist()) for name, column in cells.items()}
        rows = [(name, *(found[flag] for flag in _FLAGS)) for name, found in counts.items()]
        console().print(table(("variable", *_FLAGS), rows))
        say(f"Filled with {model}. Wrote {' and '.join(map(str, filter(None, (path, plot))))}.")


def station_paths(folder: Path, stations: Iterable[str]) -> dict[str, Path]:
    """Never a station's bare name, which its own file may have in this very folder."""
    paths: dict[str, Path] = {}
    for station in stations:
        stem = re.sub(r"[^\w-]+", "_", station)
        while f"{stem}-filled".casefold() in (path.stem.casefold() for path in paths.values()):
            stem += "_"
        paths[station] = folder / f"{stem}-filled.csv"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} must be a folder for the stations: {error.strerror}") from None
    return paths
