"""Filling records, and saving fitted models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gapfarm.durations import parse_duration
from gapfarm.errors import InputError
from gapfarm.files import check_output
from gapfarm_orchestrator.cli.options import expanding, items, option, pairs
from gapfarm_orchestrator.cli.output import say
from gapfarm_orchestrator.cli.preferences import with_pick
from gapfarm_orchestrator.cli.reading import with_reading

if TYPE_CHECKING:
    from gapfarm.data.options import ReadOptions
    from gapfarm_orchestrator.filling.request import Request

commands = typer.Typer()

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".tsv", ".gz", ".zip", ".png")


@with_pick
@with_reading
def _request(
    reading: "ReadOptions",
    options: dict[str, Any],
    model: Annotated[str | None, option("NAME", "By default StationFill.", "--model")] = None,
    sweep: Annotated[str | None, option("NAME", "Use its pick and parameters.", "--sweep")] = None,
    param: Annotated[list[str] | None, option("NAME=VALUE", "A parameter of the model.")] = None,
    window: Annotated[str | None, option("DURATION", "A network's window; 24h by default.")] = None,
    variables: Annotated[list[str] | None, option("A,B", "By default, the standard ones.")] = None,
    neighbour: Annotated[list[Path] | None, option("FILE", "A nearby station; repeat it.")] = None,
    on_workers: Annotated[
        bool, typer.Option("--on-workers", help="With --sweep, even if this machine has torch.")
    ] = False,
) -> "Request":
    from gapfarm_orchestrator.filling.request import Request

    params = pairs("--param", "epochs=20", param, _value)
    window_s = parse_duration(window) if window else None
    chosen = model, sweep, params, window_s, items(variables), neighbour or []
    return Request(reading, options, *chosen, on_workers)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@commands.command()
@expanding("request", _request)
def fill(
    request: "Request",
    output: Annotated[
        Path, option("PATH", "A CSV file; with no FILES, a folder.", "--output", "-o")
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(help="One station's; with none, all those of --sweep.")
    ] = None,
    bundle: Annotated[Path | None, option("FILE", "Apply a model from `gapfarm export`.")] = None,
    max_gap: Annotated[str | None, option("DURATION", "Leave longer gaps empty.")] = None,
    intervals: Annotated[bool, typer.Option("--intervals", help="Write 90% bounds.")] = False,
    plot: Annotated[bool, typer.Option("--plot", help="Draw it, as a PNG beside it.")] = False,
) -> None:
    """Fill a record's real gaps, and flag each cell."""
    from gapfarm.filling import imputing
    from gapfarm.filling.bundle import Bundle
    from gapfarm_orchestrator.filling.delivery import Writer, station_paths

    writer = Writer(parse_duration(max_gap) if max_gap else None, intervals)
    if bundle and (request.model or request.sweep or request.params or request.variables):
        raise InputError("a bundle brings its own model, parameters and variables")
    if files:
        if output.suffix.lower() in _NOT_CSV:
            raise InputError(f"the output is CSV, so call it {output.with_suffix('.csv')}")
        for path in (output, *[output.with_suffix(".png")] * plot):
            check_output(path, [*files, *request.neighbours, *filter(None, [bundle])])
    elif not request.sweep:
        raise InputError("name a station file to fill, or a sweep with --sweep")

    def picture(path: Path) -> Path | None:
        return path.with_suffix(".png") if plot else None

    if files and bundle:
        loaded = Bundle.read(bundle)
        subject = request.subject(files, loaded.about.outputs)
        answer = imputing.apply(loaded, subject)
        return writer.write(loaded.about.choice.model, subject, answer, output, picture(output))
    orders = {files[0].stem: request.order(files)} if files else request.sweep_orders()
    paths = dict.fromkeys(orders, output) if files else station_paths(output, orders)
    for name, answer in request.answers(orders).items():
        order = orders[name]
        writer.write(order.choice.model, order.subject, answer, paths[name], picture(paths[name]))
    return None


@commands.command()
@expanding("request", _request)
def export(
    request: "Request",
    files: Annotated[list[Path], typer.Argument(help="The station to fit on.")],
    output: Annotated[Path, option("FILE", "The bundle to write.", "--output", "-o")],
) -> None:
    """Fit a model and save it, for `fill --bundle` to apply without training."""
    check_output(output, [*files, *request.neighbours])
    order = request.order(files)
    bundle = request.bundle(files[0].stem, order)
    bundle.write(output)
    say(f"Wrote {output}: {order.choice.model}, for {', '.join(order.subject.outputs)}.")
    if bundle.saved is None:
        say("It has nothing to save but its parameters, so `fill` will fit it on each record.")
