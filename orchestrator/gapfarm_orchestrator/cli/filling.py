"""Filling records, and saving fitted models."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm_orchestrator.cli.options import expanding, items, option, pairs
from gapfarm_orchestrator.cli.output import console, note, say, table
from gapfarm_orchestrator.cli.preferences import with_pick
from gapfarm_orchestrator.cli.reading import with_checked_reading

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.sweeps.status import Progress

commands = typer.Typer()

_FLAGS = ("observed", "filled", "rejected", "suspect", "empty")


@with_pick
@with_checked_reading
def _fill_options(
    reading: dict[str, Any],
    options: dict[str, Any],
    model: Annotated[str | None, option("NAME", "By default StationFill.", "--model")] = None,
    sweep: Annotated[str | None, option("NAME", "Use its pick and parameters.", "--sweep")] = None,
    param: Annotated[list[str] | None, option("NAME=VALUE", "A parameter of the model.")] = None,
    window: Annotated[str | None, option("DURATION", "A network's window; 24h by default.")] = None,
    variables: Annotated[list[str] | None, option("A,B", "By default, the standard ones.")] = None,
    on_workers: Annotated[
        bool, typer.Option("--on-workers", help="With --sweep, even if this machine has torch.")
    ] = False,
) -> dict[str, Any]:
    return {
        "model": model,
        "sweep": sweep,
        "params": pairs("--param", "epochs=20", param, _value),
        "window": window,
        "variables": items(variables),
        "on_workers": on_workers,
        **reading,
        **options,
    }


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@commands.command()
@expanding("options", _fill_options)
def fill(
    options: dict[str, Any],
    output: Annotated[
        Path, option("PATH", "A CSV file; with no FILES, a folder.", "--output", "-o")
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(help="One station's; with none, all those of --sweep.")
    ] = None,
    bundle: Annotated[Path | None, option("FILE", "Apply a model from `gapfarm export`.")] = None,
    max_gap: Annotated[str | None, option("DURATION", "Leave longer gaps empty.")] = None,
    replace_suspect: Annotated[
        bool, typer.Option("--replace-suspect", help="Fill suspect readings too.")
    ] = False,
    intervals: Annotated[bool, typer.Option("--intervals", help="Write 90% bounds.")] = False,
    plot: Annotated[bool, typer.Option("--plot", help="Draw it, as a PNG beside it.")] = False,
) -> None:
    """Fill a record's real gaps, and flag each cell."""
    options |= {"output": output, "max_gap": max_gap, "intervals": intervals, "plot": plot}
    options["replace_suspect"] = replace_suspect
    with _progress(options) as progress:
        if files:
            frames = [gapfarm.fill(files, bundle=bundle, progress=progress, **options)]
        elif options["sweep"] and not bundle:
            frames = list(gapfarm.fill_sweep(progress=progress, **options).values())
        else:
            raise InputError("name a station file to fill, or else a sweep with --sweep")
    for frame in frames:
        _print_filled(frame)


@commands.command()
@expanding("options", _fill_options)
def export(
    options: dict[str, Any],
    files: Annotated[list[Path], typer.Argument(help="The station to fit on.")],
    output: Annotated[Path, option("FILE", "The bundle to write.", "--output", "-o")],
) -> None:
    """Fit a model and save it, for `fill --bundle` to apply without training."""
    with _progress(options) as progress:
        bundle = gapfarm.export(files, output, progress=progress, **options)
    for line in bundle.notes:
        note(line)
    say(f"Wrote {output}: {bundle.about.choice.model}, for {', '.join(bundle.about.outputs)}.")
    if bundle.saved is None:
        say("It has nothing to save but its parameters, so `fill` will fit it on each record.")


def _progress(options: dict[str, Any]) -> "AbstractContextManager[Progress | None]":
    """Only a sweep's model can run on the farm's workers."""
    if not options["sweep"]:
        return nullcontext()
    from gapfarm_orchestrator.cli.progress import showing_progress

    return showing_progress()


def _print_filled(frame: "pd.DataFrame") -> None:
    for line in frame.attrs["notes"]:
        note(line)
    counts = frame.attrs["counts"]
    rows = [(name, *(found[flag] for flag in _FLAGS)) for name, found in counts.items()]
    console().print(table(("variable", *_FLAGS), rows))
    say(f"Filled with {frame.attrs['model']}. Wrote {' and '.join(frame.attrs['files'])}.")
