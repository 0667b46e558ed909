"""Filling records, summarising them, and saving fitted models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.data.stations import StationData, paths_of
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output
from gapfarm.filling import formats
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.bundled import fill_from_bundle
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.provenance import Source, describe, source
from gapfarm.filling.request import FillRequest, FillResult, Pick
from gapfarm.forms import listed
from gapfarm.wording import argument
from gapfarm_orchestrator.api.fill_output import FillOutput, Written, attributes, station_paths
from gapfarm_orchestrator.api.filler import Filler
from gapfarm_orchestrator.api.notebook import default_progress

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.api.sweep import Sweep

_ONLY_STATION = "the station"


@dataclass(frozen=True)
class NetworkProgress:
    ended: int
    total: int

    def __str__(self) -> str:
        return f"{self.ended} of {self.total} stations filled"


def fill(
    data: StationData,
    model: str | Pick | None = None,
    *,
    output: PathLike | None = None,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    append: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """A station with its gaps filled and each cell flagged, also written to `output` if given.

    With `append`, the output is brought up to date, and the rows added or revised are returned.
    `attrs` holds the `model`, any `notes`, the `counts` of each flag, the `files` written, the
    provenance as `about`, and any list of `gaps`. docs/python.md lists the `options`.
    """
    options |= {"max_gap": max_gap, "replace_suspect": replace_suspect, "closest": closest}
    options |= {"output": output, "intervals": intervals, "gaps": gaps, "plot": plot}
    return write_filled(data, model, bundle=bundle, append=append, **options).frame


def write_filled(
    data: StationData,
    model: str | Pick | None,
    *,
    output: PathLike | None,
    bundle: PathLike | None,
    max_gap: str | None,
    replace_suspect: bool,
    closest: bool,
    intervals: bool,
    gaps: bool,
    plot: bool,
    append: bool,
    **options: Any,
) -> Written:
    """`fill`, short of making a DataFrame, for which a board should not have to import pandas."""
    rules = FillRules.of(max_gap, replace_suspect=replace_suspect, closest=closest)
    station = _OneStation(Filler(model, **options), data, _path(bundle))
    fill_output = FillOutput(_path(output), intervals=intervals, gaps=gaps, plot=plot)
    fill_output.check_files(station.files)
    if append:
        return station.append(rules, fill_output)
    return fill_output.write(*station.filled(rules, fill_output.check_request))


def summarise(
    data: StationData,
    model: str | Pick | None = None,
    *,
    by: str = "day",
    output: PathLike | None = None,
    bundle: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Each day's or month's means, extremes and totals of the filled record, with 90% bounds."""
    from gapfarm.filling import periods

    rules = FillRules.of(max_gap, replace_suspect=replace_suspect, closest=closest)
    station, path = _OneStation(Filler(model, **options), data, _path(bundle)), _path(output)
    files = formats.files_of(path) if path else []
    for each in files:
        check_output(each, station.files)
    if path:
        formats.format_of(path, formats.TABLES)
    filled, about = station.filled(rules, lambda each: periods.Periods.of(each.input.record, by))
    frame, notes = periods.summarise(filled, periods.Periods.of(filled.record, by))
    about |= {"by": by, "notes": [*about["notes"], *notes]}
    if path:
        formats.write_table(frame, about, path)
    frame.attrs = attributes(about, files)
    return frame


def fill_sweep(
    sweep: "str | Sweep",
    model: str | None = None,
    *,
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    **options: Any,
) -> dict[str, "pd.DataFrame"]:
    """`fill` for each of a sweep's stations, with its own pick. `output` is a folder."""
    rules = FillRules.of(max_gap, replace_suspect=replace_suspect, closest=closest)
    filler = Filler(model, sweep=sweep, **options)
    requests = filler.sweep_requests()
    paths = {} if output is None else station_paths(Path(output).expanduser(), requests)
    outputs = {name: FillOutput(paths.get(name), intervals, gaps, plot) for name in requests}
    _check_all(outputs, requests, filler.files())
    stored = {name: source("station", each.input.record) for name, each in requests.items()}
    frames = {}
    for name, result in filler.run(requests):
        lenders = [other for other in stored if other in requests[name].input.lenders]
        sources = [stored[name] | {"name": name}]
        sources += [stored[other] | {"role": "neighbour", "name": other} for other in lenders]
        filled = _filled(filler, requests[name], result, rules, sources)
        frames[name] = outputs[name].write(*filled).frame
    return {name: frames[name] for name in requests}


def fill_network(
    stations: Sequence[PathLike] | Mapping[str, StationData],
    model: str | Pick | None = None,
    *,
    output: PathLike | None = None,
    max_gap: str | None = None,
    replace_suspect: bool = False,
    closest: bool = False,
    intervals: bool = False,
    gaps: bool = False,
    plot: bool = False,
    progress: Callable[[Any], None] | None = None,
    **options: Any,
) -> dict[str, "pd.DataFrame"]:
    """`fill` for each station, with the others as its neighbours. `output` is a folder."""
    rules = FillRules.of(max_gap, replace_suspect=replace_suspect, closest=closest)
    show = progress or default_progress()
    filler, named = Filler(model, progress=show, **options), _named(stations)
    show(NetworkProgress(0, len(named)))
    requests = filler.network_requests(named)
    paths = {} if output is None else station_paths(Path(output).expanduser(), named, stems=True)
    outputs = {name: FillOutput(paths.get(name), intervals, gaps, plot) for name in named}
    _check_all(outputs, requests, filler.files(*named.values()))
    frames = {}
    for name, result in filler.run(requests, in_parallel=True):
        sources = filler.sources(named[name], [each for n, each in named.items() if n != name])
        filled = _filled(filler, requests[name], result, rules, sources)
        frames[name] = outputs[name].write(*filled).frame
        show(NetworkProgress(len(frames), len(named)))
    return {name: frames[name] for name in named}


def export(
    data: StationData,
    path: PathLike,
    model: str | Pick | None = None,
    *,
    onnx: bool = True,
    **options: Any,
) -> Bundle:
    """Fit a model and save it at `path`, for `fill` to apply without training.

    With `onnx`, a network also gets a graph that fills without torch, where one can be made.
    """
    filler = Filler(model, **options)
    check_output(Path(path), filler.files(data))
    request = filler.request(data)
    bundle = Bundle.of(request, filler.fit_and_save(request, with_graph=onnx))
    bundle.write(Path(path))
    return bundle


class _OneStation:
    """What `fill` and `summarise` share: a model fitted on the station, or else a bundle's."""

    def __init__(self, filler: Filler, data: StationData, bundle: Path | None) -> None:
        if bundle and filler.chooses_a_model:
            raise InputError("a bundle brings its own model, parameters and variables")
        self._filler, self._data, self._bundle = filler, data, bundle
        self.files = [*filler.files(data), *([bundle] if bundle else [])]

    def filled(
        self, rules: FillRules, check: Callable[[FillRequest], object]
    ) -> tuple[FilledRecord, dict[str, Any]]:
        """`check` may refuse the request, before any training."""
        if self._bundle:
            filled, about = fill_from_bundle(self._data, self._bundle, self._filler, rules)
            check(filled.request)
            return filled, about
        request = self._filler.request(self._data)
        check(request)
        # Hashed before the training, during which a logger may add to its file.
        sources = self._filler.sources(self._data)
        [(_, result)] = self._filler.run({_ONLY_STATION: request})
        return _filled(self._filler, request, result, rules, sources)

    def append(self, rules: FillRules, output: FillOutput) -> Written:
        from gapfarm.filling.growing.appending import AppendJob

        filler, path = self._filler, output.path
        if path is None or path.suffix.lower() != formats.CSV:
            raise InputError(f"{argument('append')} adds to a CSV file, so give one as the output")
        others = {"gaps": output.gaps, "plot": output.plot, "on_workers": filler.on_workers}
        for name in filter(others.get, others):
            raise InputError(f"{argument(name)} cannot be used with {argument('append')}")
        appended = AppendJob(
            data=self._data,
            output=path,
            reader=filler,
            model=self._bundle or filler.pick_for(self._data),
            variables=filler.variables,
            rules=rules,
            intervals=output.intervals,
            check=output.check_request,
        ).run()
        attrs = attributes(appended.about, output.files if appended.table else [])
        return Written(appended, attrs | {"counts": appended.counts})


def _filled(
    filler: Filler,
    request: FillRequest,
    result: FillResult,
    rules: FillRules,
    sources: Sequence[Source],
) -> tuple[FilledRecord, dict[str, Any]]:
    """The filled record, and its provenance."""
    assert result.imputation is not None
    filled = FilledRecord(request, result.imputation, rules)
    return filled, describe(filled, sources, filler.stated)


def _check_all(
    outputs: Mapping[str, FillOutput], requests: Mapping[str, FillRequest], inputs: Sequence[Path]
) -> None:
    for name, fill_output in outputs.items():
        fill_output.check_files(inputs)
        fill_output.check_request(requests[name])


def _named(stations: Iterable[PathLike] | Mapping[str, StationData]) -> dict[str, StationData]:
    named: dict[str, StationData] = {}
    if isinstance(stations, Mapping):
        named = {str(name): data for name, data in stations.items()}
    else:
        for each in listed(stations) if isinstance(stations, str | Path) else stations:
            if len(paths := paths_of(each)) != 1:
                raise InputError("name each station that is not one file: pass a dict of them")
            if (name := Path(paths[0].name.removesuffix(".gz")).stem) in named:
                raise InputError(f'two files are called "{name}"; rename one, or leave it out')
            named[name] = paths[0]
    if len(named) < 2:
        raise InputError("a network needs two stations or more, each in a file of its own")
    return named


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
