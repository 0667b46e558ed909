"""Summarising filled records by day, month or year.

The live page keeps a fill in hand as a `FilledStation`, to write or summarise it on request.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from gapfarm.data.loading import Loader, Station, StationData
from gapfarm.durations import parse_time_of_day
from gapfarm.files import PathLike, check_output
from gapfarm.filling import fill as core
from gapfarm.filling import formats, indices
from gapfarm.filling.extent import Moment
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.indices import KINDS as INDICES
from gapfarm.filling.output import FillOutput, attributes, input_files, station_paths
from gapfarm.filling.pick import Pick
from gapfarm.filling.placement import FilledColumn
from gapfarm.filling.summary import SummaryRules, summary_of
from gapfarm.forms import listed
from gapfarm_orchestrator.api.fill_options import FillOptions
from gapfarm_orchestrator.api.filling import NetworkProgress, members_of, output_path
from gapfarm_orchestrator.api.keywords import FillKeywords, NetworkKeywords, spelled_out
from gapfarm_orchestrator.api.notebook import default_progress

if TYPE_CHECKING:
    import pandas as pd


_BRIEF = {
    "air_temp_mean": "mean",
    "air_temp_mean_daily_min": "daily min",
    "air_temp_mean_daily_max": "daily max",
    "rain_total": "rain",
}


@spelled_out
def summarise(
    data: StationData,
    model: str | Pick | None = None,
    *,
    by: str = "day",
    day_start: str = "00:00",
    index: str | Sequence[str] = (),
    output: PathLike | None = None,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    **options: Unpack[FillKeywords],
) -> "pd.DataFrame":
    """A DataFrame of [each period's statistics](docs/filling.md#summaries) and indices, with 90%
    bounds.

    `by` is "day", "month" or "year". `index` adds such as "frost_days", "hot_days:30" or "et0",
    which docs/filling.md defines. The other arguments are those of `fill`.
    """
    given, path = FillOptions(model, **options), output_path(output)
    wanted = summary_rules(by, day_start, index)
    rules = given.rules(max_gap, start, end, replace_suspect=replace_suspect, closest=closest)
    loader, method = given.loader(Station(data)), given.model(bundle)
    if path:
        _check_output(path, loader, method)
    [(_, filled, _)] = core.fill(loader, method, rules, run=given.run, check=wanted.check)
    return write_summary(filled, wanted, path)


@spelled_out
def summarise_network(
    stations: Sequence[PathLike] | Mapping[str, StationData],
    model: str | Pick | None = None,
    *,
    by: str = "day",
    day_start: str = "00:00",
    index: str | Sequence[str] = (),
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    progress: Callable[[Any], None] | None = None,
    **options: Unpack[NetworkKeywords],
) -> dict[str, "pd.DataFrame"]:
    """A dict of summaries: each station filled from the others. `output` is a folder that gets
    `STATION-summary.csv`.
    """
    show, folder = progress or default_progress(), output_path(output)
    given, members = FillOptions(model, progress=show, **options), members_of(stations)
    wanted, loader = summary_rules(by, day_start, index), given.loader(*members)
    rules = given.rules(
        max_gap, start, end, replace_suspect=replace_suspect, closest=closest, network=True
    )
    paths: dict[str, Path | None] = {}

    def place(names: Sequence[str]) -> dict[str, FillOutput]:
        found = station_paths(folder, names, stems=True, kind="summary") if folder else {}
        for path in found.values():
            _check_output(path, loader, given.pick)
        paths.update({name: found.get(name) for name in names})
        return dict.fromkeys(names, FillOutput())

    show(NetworkProgress(0, len(members)))
    run, frames = partial(given.run, in_parallel=True), {}
    for name, filled, _ in core.fill(loader, given.pick, rules, place, run=run, check=wanted.check):
        frames[name] = write_summary(filled, wanted, paths[name])
        show(NetworkProgress(len(frames), len(members)))
    return {name: frames[name] for name in paths}


def summary_rules(by: str, day_start: str, index: str | Sequence[str] | None) -> SummaryRules:
    return SummaryRules(by, parse_time_of_day(day_start), indices.parse(listed(index or ())))


def write_summary(filled: FilledRecord, rules: SummaryRules, path: Path | None) -> "pd.DataFrame":
    """The end of `summarise`, for a record that is filled already."""
    frame, notes = summary_of(filled, rules)
    used = {index.name: index.variables(filled.given) for index in rules.indices}
    about = filled.about | rules.stated | {"index_variables": used, "notes": filled.notes + notes}
    if path:
        formats.write_table(frame, about, path)
    frame.attrs = attributes(about, formats.files_of(path) if path else [])
    return frame


def in_brief(summary: "pd.DataFrame") -> tuple[list[str], list[list[str]]]:
    """The headings and rows of a table to read on a screen, with cells such as "12.4 (9 to 15)".

    It has the indices if there are any, and else the main statistics. The share that is filled and
    the WMO's verdict are those of the variables behind them, and not of a soil probe that was down.
    """
    about = summary.attrs["about"]
    shown = {name: name for name in about["index_variables"]}
    shown = shown or {name: heading for name, heading in _BRIEF.items() if name in summary}
    shown = shown or {name: name for name in summary if name.endswith("_mean")}
    columns = {"period": summary["period"].tolist()}
    behind: set[str] = set()
    for name, heading in list(shown.items())[: len(indices.KINDS)]:
        variables = about["index_variables"].get(name) or _variables_of(name, about["variables"])
        behind.update(variables)
        if name not in indices.KINDS and (unit := about["variables"][variables[0]]["unit"]):
            heading += f" ({unit.replace('deg', '°')})"
        columns[heading] = _with_bounds(summary[[name, f"{name}_lower", f"{name}_upper"]])
    shares = summary[[f"{name}_filled_share" for name in behind]].max(axis=1)
    columns["filled"] = [
        f"{share:.0%}" if share == 0 or share >= 0.01 else "<1%" for share in shares
    ]
    if complete := [f"{name}_wmo_complete" for name in behind if f"{name}_wmo_complete" in summary]:
        counts = summary[complete].sum(axis=1)
        words = {0: "no", len(complete): "yes"}
        columns["WMO"] = [words.get(count, "partly") for count in counts]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))


def _variables_of(statistic: str, variables: Mapping[str, Any]) -> list[str]:
    """The mean daily maximum may come from `air_temp` or from `air_temp_max`."""
    stem, _, extreme = statistic.partition("_mean_daily_")
    names = [stem, f"{stem}_{extreme}"] if extreme else [statistic.rpartition("_")[0]]
    return [name for name in names if name in variables]


def _with_bounds(band: "pd.DataFrame") -> list[str]:
    largest = band.abs().max(axis=None)
    kind = indices.KINDS.get(band.columns[0])
    is_count = kind is not None and kind.adds_up != "mm"
    decimals = 0 if largest >= 100 else 1 if largest >= 5 or is_count else 2

    def cell(*numbers: float) -> str:
        if isnan(numbers[0]):
            return "–"
        value, lower, upper = (f"{round(number, decimals) + 0.0:g}" for number in numbers)
        return value if lower == upper else f"{value} ({lower} to {upper})"

    return [cell(*row) for row in band.to_numpy().tolist()]


def _check_output(path: Path, loader: Loader, model: core.Model) -> None:
    for each in formats.files_of(path):
        check_output(each, [*loader.files, *input_files(model)])
    formats.format_of(path, formats.TABLES)


__all__ = ["INDICES", "FilledColumn", "FilledStation"]


@dataclass(frozen=True, eq=False)
class FilledStation:
    filled: FilledRecord

    @classmethod
    def of(
        cls, loader: Loader, *, max_gap: str | None, replace_suspect: bool, **options: Any
    ) -> "FilledStation":
        """The loader's first station, filled as by `gapfarm.fill`, whose options these are."""
        given = FillOptions(**options)
        rules = given.rules(max_gap, replace_suspect=replace_suspect)
        [(_, filled, _)] = core.fill(loader, given.pick, rules, run=given.run)
        return cls(filled)

    @property
    def model(self) -> str:
        return self.filled.given.pick.model

    @property
    def notes(self) -> list[str]:
        """Those on the fill, without those on how the file was read."""
        return [note for note in self.filled.notes if note not in self.filled.record.notes]

    @property
    def has_intervals(self) -> bool:
        return self.filled.closest.lower is not None

    def write(self, path: Path) -> list[Path]:
        """In the format of its extension, with any intervals. A CSV's provenance goes beside it."""
        output = FillOutput(path, intervals=self.has_intervals)
        output.check_input(self.filled.given)
        output.write(self.filled)
        return output.files

    def summarise(self, path: Path | None, *, by: str, index: Sequence[str]) -> "pd.DataFrame":
        """As `gapfarm.summarise` would give and write it."""
        rules = summary_rules(by, "00:00", index)
        rules.check(self.filled.given)
        return write_summary(self.filled, rules, path)
