"""Filling records, drawing other versions of them, and saving fitted models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from typing_extensions import Unpack

from gapfarm.data import limits
from gapfarm.data.loading import Loader, Station, StationData, paths_of
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output
from gapfarm.filling import fill as core
from gapfarm.filling import filled_table, imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.extent import Moment
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.output import FillOutput, attributes, check_draws, station_paths
from gapfarm.filling.pick import Pick
from gapfarm.forms import listed
from gapfarm_orchestrator.api.fill_options import FillOptions
from gapfarm_orchestrator.api.keywords import (
    FillKeywords,
    NetworkKeywords,
    SweepKeywords,
    spelled_out,
)
from gapfarm_orchestrator.api.notebook import default_progress

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.api.sweep import Sweep

Attrs: TypeAlias = dict[str, Any]
"""Those of a filled frame."""


@dataclass(frozen=True)
class NetworkProgress:
    ended: int
    total: int

    def __str__(self) -> str:
        return f"{self.ended} of {self.total} stations filled"


@spelled_out
def fill(
    data: StationData,
    model: PathLike | Pick | None = None,
    *,
    output: PathLike | None = None,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    draws: int | None = None,
    append: bool = False,
    **options: Unpack[FillKeywords],
) -> "pd.DataFrame":
    """The station with its gaps filled and each cell flagged, as a DataFrame with the columns of a
    [filled file](docs/filling.md#the-output).

    With `append`, the output is brought up to date, and the rows added or revised are returned.
    `attrs` holds the `model`, any `notes`, the `counts` of each flag, the `files` written, the
    provenance as `about`, and any list of `gaps`. docs/python.md lists the `options`.
    """
    given: dict[str, Any] = {"max_gap": max_gap, "replace_suspect": replace_suspect, **options}
    given |= {"output": output, "intervals": intervals, "gaps": gaps, "plot": plot}
    given |= {"closest": closest, "start": start, "end": end, "draws": draws}
    make_frame, attrs = write_filled(data, model, bundle=bundle, append=append, **given)
    frame = make_frame()
    frame.attrs = attrs
    return frame


def write_filled(
    data: StationData,
    model: PathLike | Pick | None,
    *,
    output: PathLike | None,
    bundle: PathLike | None,
    max_gap: str | None,
    replace_suspect: bool,
    closest: bool,
    start: Moment | None,
    end: Moment | None,
    intervals: bool,
    gaps: bool,
    plot: bool,
    draws: int | None,
    append: bool,
    **options: Any,
) -> tuple[Callable[[], "pd.DataFrame"], Attrs]:
    """`fill`, short of making a DataFrame, for which a board should not have to import pandas."""
    given = FillOptions(model, **options)
    rules = given.rules(max_gap, start, end, replace_suspect=replace_suspect, closest=closest)
    loader, fill_output = (
        given.loader(Station(data)),
        FillOutput(output_path(output), intervals, gaps, plot, draws),
    )
    fill_output.check_files(loader.files)  # before a long file is read
    if append:
        from gapfarm.filling.growing.appending import append_to

        given.keep_here("append")
        return append_to(fill_output, loader, given.model(bundle), rules)
    [(_, filled, attrs)] = core.fill(
        loader, given.model(bundle), rules, lambda names: {names[0]: fill_output}, run=given.run
    )
    _draw(filled, fill_output)
    return partial(filled_table.as_frame, filled, intervals=intervals), attrs


@spelled_out
def draws(
    data: StationData,
    n: int,
    model: PathLike | Pick | None = None,
    *,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    **options: Unpack[FillKeywords],
) -> "pd.DataFrame":
    """[Plausible versions](docs/filling.md#count-on-the-draws-not-on-the-fill) of the record, in
    one long DataFrame with the column `draw`.

    They share its readings, and differ in its gaps as much as the weather may have. Work out a
    count, or any other curved function, on each: its mean over the draws is the estimate, and its
    spread the uncertainty. The other arguments are those of `fill`.
    """
    import pandas as pd

    check_draws(n, "n")
    given = FillOptions(model, **options)
    rules = given.rules(max_gap, start, end, replace_suspect=replace_suspect)

    def check_size(station: FillInput) -> None:
        cells = n * len(station.record) * len(station.outputs)
        limits.check(cells, limits.MAX_CELLS, "values in all the draws")

    loader, method = given.loader(Station(data)), given.model(bundle)
    [(_, filled, _)] = core.fill(loader, method, rules, run=given.run, check=check_size)
    tables = filled_table.draws(filled, filled_table.as_frame(filled, intervals=False), n)
    frame = pd.concat(map(pd.DataFrame, tables), ignore_index=True)
    frame.attrs = attributes(filled.about | {"notes": filled.notes + filled.notes_on_draws}, [])
    return frame


@spelled_out
def fill_sweep(
    sweep: "str | Sweep",
    model: str | None = None,
    *,
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    draws: int | None = None,
    **options: Unpack[SweepKeywords],
) -> dict[str, "pd.DataFrame"]:
    """A dict of filled frames: each of the sweep's stations, with its own pick."""
    given = FillOptions(model, sweep=sweep, **options)
    rules = given.rules(max_gap, start, end, replace_suspect=replace_suspect, closest=closest)
    loader, folder = (
        given.sweeps_loader(),
        FillOutput(output_path(output), intervals, gaps, plot, draws),
    )
    return _frames(loader, partial(given.pick, own=True), rules, folder, given.run)


@spelled_out
def fill_network(
    stations: Sequence[PathLike] | Mapping[str, StationData],
    model: PathLike | Pick | None = None,
    *,
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    start: Moment | None = None,
    end: Moment | None = None,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    draws: int | None = None,
    progress: Callable[[Any], None] | None = None,
    **options: Unpack[NetworkKeywords],
) -> dict[str, "pd.DataFrame"]:
    """A dict of filled frames: each station [filled from the others](docs/filling.md#a-network), on
    all cores. A script needs no `__main__` guard.
    """
    show = progress or default_progress()
    given, members = FillOptions(model, progress=show, **options), members_of(stations)
    rules = given.rules(
        max_gap, start, end, replace_suspect=replace_suspect, closest=closest, network=True
    )
    loader, folder = (
        given.loader(*members),
        FillOutput(output_path(output), intervals, gaps, plot, draws),
    )

    def tell(ended: int) -> None:
        show(NetworkProgress(ended, len(members)))

    tell(0)
    return _frames(loader, given.pick, rules, folder, partial(given.run, in_parallel=True), tell)


@spelled_out
def export(
    data: StationData,
    path: PathLike,
    model: PathLike | Pick | None = None,
    *,
    onnx: bool = True,
    **options: Unpack[FillKeywords],
) -> Bundle:
    """The [bundle](docs/bundles.md) that it fitted and wrote to `path`. Its `about` says what it
    holds, and `needs_torch` whether filling with it does.

    With `onnx`, a network also gets a graph that fills without torch, where one can be made.
    """
    given, path = FillOptions(model, **options), Path(path).expanduser()
    loader = given.loader(Station(data))
    check_output(path, [*loader.files, *given.model_files])
    [station] = core.prepare(loader, given.pick, given.rules()).values()
    picked = station.for_pick()
    bundle = Bundle.of(picked, given.fit_and_save(picked, with_graph=onnx))
    if station.by_default:
        whole = station.for_default()
        rest = Bundle.of(whole, imputing.fit_and_save(whole, with_graph=False))
        bundle = replace(bundle, notes=tuple(station.notes), rest=rest)
    bundle.write(path)
    return bundle


def _frames(
    loader: Loader,
    model: core.Model,
    rules: FillRules,
    folder: FillOutput,
    run: core.Runner,
    on_each: Callable[[int], None] = lambda ended: None,
) -> dict[str, "pd.DataFrame"]:
    """Fill several stations, into the folder that is the output's path if it has one."""
    outputs: dict[str, FillOutput] = {}

    def place(names: Sequence[str]) -> dict[str, FillOutput]:
        paths = station_paths(folder.path, names, stems=rules.network) if folder.path else {}
        outputs.update({name: replace(folder, path=paths.get(name)) for name in names})
        return outputs

    frames = {}
    for name, filled, attrs in core.fill(loader, model, rules, place, run=run):
        _draw(filled, outputs[name])
        frames[name] = filled_table.as_frame(filled, intervals=folder.intervals)
        frames[name].attrs = attrs
        on_each(len(frames))
    return {name: frames[name] for name in outputs}


def _draw(filled: FilledRecord, output: FillOutput) -> None:
    if output.path and output.plot:
        from gapfarm_orchestrator.report.figures.one_station import draw_filled

        models = " and ".join(dict.fromkeys(filled.given.filled_by.values()))
        draw_filled(filled.record, filled.columns, models, output.path.with_suffix(".png"))


def members_of(stations: Iterable[PathLike] | Mapping[str, StationData]) -> list[Station]:
    if isinstance(stations, Mapping):
        members = [Station(data, str(name)) for name, data in stations.items()]
    else:
        members = list(
            map(Station, listed(stations) if isinstance(stations, str | Path) else stations)
        )
        if any(len(paths_of(each.data)) != 1 for each in members):
            raise InputError("name each station that is not one file: pass a dict of them")
    if len(members) < 2:
        raise InputError("a network needs two stations or more, each in a file of its own")
    return members


def output_path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
