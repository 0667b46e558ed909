"""Filling records, and saving fitted models."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm.wording import count
from gapfarm_orchestrator.cli.options import (
    expanding,
    items,
    option,
    pairs,
    with_checked_reading,
    with_hidden_pick,
)
from gapfarm_orchestrator.cli.printing import (
    AcceptCode,
    JsonOption,
    console,
    note,
    print_json,
    say,
    table,
)

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.sweeps.status import Progress

commands = typer.Typer()

_LEAN = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
"""Arrow's own pool holds on to memory, and threads that a fill never uses spin as they start."""
_FLAGS = ("observed", "filled", "rejected", "suspect", "empty")
_MOST_PERIODS = 24
"""Of more, the terminal shows only the first and the last ones."""
_SWEEP_HELP = "Use its pick and parameters. The budgets and price of `gapfarm rank` apply here too."
_INDEX_HELP = (
    "Such as frost_days, hot_days:30, wet_days, chill_hours, degree_days:10 or et0; repeat it."
)


@with_hidden_pick
@with_checked_reading
def _fill_options(
    reading: dict[str, Any],
    options: dict[str, Any],
    model: Annotated[
        str | None, option("NAME|FILE.py", "By default StationFill.", "--model")
    ] = None,
    sweep: Annotated[str | None, option("NAME", _SWEEP_HELP, "--sweep")] = None,
    param: Annotated[list[str] | None, option("NAME=VALUE", "A parameter of the model.")] = None,
    window: Annotated[
        str | None, option("DURATION", "A network's window; by default 24h, or 8 steps if longer.")
    ] = None,
    variables: Annotated[list[str] | None, option("A,B", "By default, the standard ones.")] = None,
    reference: Annotated[
        list[Path] | None, option("FILE", "ERA5, Open-Meteo or NASA POWER data for the place.")
    ] = None,
    on_workers: Annotated[
        bool, typer.Option("--on-workers", help="With --sweep, even if this machine has torch.")
    ] = False,
    accept_code: AcceptCode = False,
) -> dict[str, Any]:
    return {
        "model": model,
        "sweep": sweep,
        "params": pairs("--param", "epochs=20", param, _value),
        "window": window,
        "variables": items(variables),
        "reference": reference,
        "on_workers": on_workers,
        "accept_code": accept_code or None,
        **reading,
        **options,
    }


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@expanding("options", _fill_options)
def _gap_options(
    options: dict[str, Any],
    bundle: Annotated[Path | None, option("FILE", "Apply a model from `gapfarm export`.")] = None,
    max_gap: Annotated[str | None, option("DURATION", "Leave longer gaps empty.")] = None,
    replace_suspect: Annotated[
        bool, typer.Option("--replace-suspect", help="Fill suspect readings too.")
    ] = False,
    closest: Annotated[
        bool, typer.Option("--closest", help="Each cell's likeliest value; totals come out low.")
    ] = False,
    start: Annotated[
        str | None, option("DATE", "The first day or time; it may be before the record.")
    ] = None,
    end: Annotated[
        str | None, option("DATE", "The last day or time; it may be after the record.")
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Each file is a station, and the others' neighbour.")
    ] = False,
) -> dict[str, Any]:
    rules = {"max_gap": max_gap, "replace_suspect": replace_suspect, "closest": closest}
    if network and bundle:
        raise InputError("a bundle is one station's, so it cannot fill a --network")
    return options | rules | {"start": start, "end": end, "bundle": bundle, "network": network}


@commands.command()
@expanding("options", _gap_options)
def fill(
    options: dict[str, Any],
    output: Annotated[
        Path,
        option(
            "PATH", "A .csv, .xlsx, .parquet or .nc file; for several, a folder.", "--output", "-o"
        ),
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(help="One station's; with none, all those of --sweep.")
    ] = None,
    intervals: Annotated[bool, typer.Option("--intervals", help="Write 90% bounds.")] = False,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="List the gaps, in a CSV beside it.")
    ] = False,
    plot: Annotated[bool, typer.Option("--plot", help="Draw it, as a PNG beside it.")] = False,
    draws: Annotated[
        int | None, option("N", "Write so many plausible versions, in a CSV beside it.")
    ] = None,
    append: Annotated[
        bool, typer.Option("--append", help="Bring the output up to date with a growing file.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Fill a record's real gaps, and flag each cell."""
    options |= {
        "output": output,
        "intervals": intervals,
        "gaps": gaps,
        "plot": plot,
        "draws": draws,
    }
    bundle, network = options.pop("bundle"), options.pop("network")
    if append and (network or not files):
        raise InputError("--append follows one station's files, so run it for each station")
    if network:
        with _network_progress() as progress:
            frames = gapfarm.fill_network(files or [], progress=progress, **options)
    elif files:
        attrs = _fill_one(files, bundle, options | {"append": append})
        if as_json:
            print_json(attrs)
        else:
            _print_filled("", attrs, (*_FLAGS, "provisional") if append else _FLAGS)
        return
    elif options["sweep"] and not bundle:
        with _progress(options) as progress:
            frames = gapfarm.fill_sweep(progress=progress, **options)
    else:
        raise InputError("name a station file to fill, or else a sweep with --sweep")
    if as_json:
        print_json({station: frame.attrs for station, frame in frames.items()})
        return
    for station, frame in frames.items():
        _print_filled(station, frame.attrs)


def _fill_one(files: list[Path], bundle: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    if "numpy" not in sys.modules:
        os.environ.update(_LEAN | dict(os.environ))
    from gapfarm.data.reading.table import keep_pandas_out
    from gapfarm_orchestrator.api.filling import write_filled

    if options["output"].suffix.lower() == ".csv":
        keep_pandas_out()
    with _progress(options) as progress:
        return write_filled(files, bundle=bundle, progress=progress, **options)[1]


@commands.command()
@expanding("options", _gap_options)
def summarise(
    options: dict[str, Any],
    files: Annotated[list[Path], typer.Argument(help="One station's, with its gaps.")],
    output: Annotated[
        Path | None,
        option(
            "PATH", "A .csv, .xlsx or .parquet file; for a network, a folder.", "--output", "-o"
        ),
    ] = None,
    by: Annotated[str, option("day|month|year", "The period; a day by default.")] = "day",
    index: Annotated[list[str] | None, option("NAME", _INDEX_HELP)] = None,
    day_start: Annotated[str, option("HH:MM", "When a day begins, such as 09:00.")] = "00:00",
    as_json: JsonOption = False,
) -> None:
    """Means, extremes, totals and indices of the filled record, with 90% bounds."""
    options |= {"by": by, "day_start": day_start, "index": items(index), "output": output}
    bundle, network = options.pop("bundle"), options.pop("network")
    if network:
        with _network_progress() as progress:
            frames = gapfarm.summarise_network(files, progress=progress, **options)
    else:
        with _progress(options) as progress:
            frames = {"": gapfarm.summarise(files, bundle=bundle, progress=progress, **options)}
    if as_json:
        documents = {
            station: frame.attrs | {"periods": json.loads(frame.to_json(orient="records"))}
            for station, frame in frames.items()
        }
        print_json(documents if network else documents[""])
        return
    for station, frame in frames.items():
        _print_notes(station, frame.attrs)
        _print_summary(station, frame)
        say(f"Summarised {count(len(frame), by)}. {_outcome(frame.attrs)}")


def _print_summary(station: str, frame: "pd.DataFrame") -> None:
    from gapfarm_orchestrator.api.summaries import in_brief

    headings, rows = in_brief(frame)
    if len(rows) > _MOST_PERIODS:
        rows = [*rows[: _MOST_PERIODS // 2], ["…"], *rows[-_MOST_PERIODS // 2 :]]
    console().print(table(headings, rows, title=station or None))


@commands.command()
@expanding("options", _fill_options)
def export(
    options: dict[str, Any],
    files: Annotated[list[Path], typer.Argument(help="The station to fit on.")],
    output: Annotated[Path, option("FILE", "The bundle to write.", "--output", "-o")],
    no_onnx: Annotated[
        bool, typer.Option("--no-onnx", help="Add no graph, so that torch runs the network.")
    ] = False,
) -> None:
    """Fit a model and save it, for `fill --bundle` to apply without training."""
    with _progress(options) as progress:
        bundle = gapfarm.export(files, output, onnx=not no_onnx, progress=progress, **options)
    for line in bundle.notes:
        note(line)
    say(f"Wrote {output}: {bundle.about.choice.model}, for {', '.join(bundle.about.outputs)}.")
    if bundle.rest:
        others = [name for name in bundle.outputs if name not in bundle.about.outputs]
        say(f"It also holds {bundle.rest.about.choice.model}, for {', '.join(others)}.")
    if bundle.saved is None:
        say("It has nothing to save but its parameters, so `fill` will fit it on each record.")
    say(bundle.needs)


def _progress(options: dict[str, Any]) -> "AbstractContextManager[Progress | None]":
    """Only a sweep's model can run on the farm's workers."""
    if not options["sweep"]:
        return nullcontext()
    from gapfarm_orchestrator.cli.progress import showing_progress

    return showing_progress()


@contextmanager
def _network_progress() -> Iterator[Callable[[Any], None]]:
    """A bar on a terminal, and a line for each station in a log."""
    from rich import progress

    screen = console(stderr=True)
    columns = (progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(
        "Filling", *columns, console=screen, disable=not screen.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)

        def show(state: Any) -> None:
            bar.update(task, total=state.total, completed=state.ended)
            if not screen.is_terminal and state.ended != logged[-1]:
                logged.append(state.ended)
                note(str(state))

        logged = [0]
        yield show


def _print_notes(station: str, attrs: dict[str, Any]) -> None:
    for line in attrs["notes"]:
        note(f"{station}: {line}" if station else line)


def _print_filled(station: str, attrs: dict[str, Any], flags: tuple[str, ...] = _FLAGS) -> None:
    _print_notes(station, attrs)
    if not attrs["files"]:
        say("There is no new line, so nothing was written.")
        return
    if any(found["shared"] for found in attrs["counts"].values()):
        flags = (*flags, "shared")
    rows = [(name, *(found[flag] for flag in flags)) for name, found in attrs["counts"].items()]
    console().print(table(("variable", *flags), rows, title=station or None))
    say(_outcome(attrs))


def _outcome(attrs: dict[str, Any]) -> str:
    if not attrs["files"]:
        return f"Filled with {attrs['model']}. For every column, write a file with --output."
    *others, last = attrs["files"]
    files = f"{', '.join(others)} and {last}" if others else last
    return f"Filled with {attrs['model']}. Wrote {files}."
