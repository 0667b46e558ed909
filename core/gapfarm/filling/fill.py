"""A fill, from stations to files. docs/architecture.md maps it under "The way of a fill"."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

from gapfarm.data.loading import Loader, paths_of
from gapfarm.errors import at
from gapfarm.filling import imputing, output
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.inputs import FillInput, Fitted
from gapfarm.filling.output import FillOutput
from gapfarm.filling.pick import Pick
from gapfarm.models.interface import Imputation

Model: TypeAlias = Bundle | Callable[[str], Pick]
"""A model that is fitted already, or else the one to fit for a station of each name."""
Runner: TypeAlias = Callable[[Mapping[str, FillInput]], Iterable[tuple[str, Imputation]]]
"""Fits each station's model and imputes with it, here or elsewhere, in any order."""


def fill(
    loader: Loader,
    model: Model,
    rules: FillRules,
    outputs: Callable[[Sequence[str]], Mapping[str, FillOutput]] | None = None,
    *,
    run: Runner = imputing.in_turn,
    check: Callable[[FillInput], object] = lambda given: None,
) -> Iterator[tuple[str, FilledRecord, dict[str, Any]]]:
    """Fill and write each station that is no mere neighbour, and give it as soon as it is done.

    Each comes with its name and the `attrs` of its frame.
    `outputs` says where stations of the given names go, if anywhere.
    `check` may refuse one before any training.
    """
    # Read and check every station, and put each on a grid with its neighbours beside it.
    inputs = prepare(loader, model, rules)

    # Refuse now what would otherwise fail only after the training.
    output_of = outputs(list(inputs)) if outputs else dict.fromkeys(inputs, FillOutput())
    for name, given in inputs.items():
        output_of[name].check_files([*loader.files, *output.input_files(model)])
        output_of[name].check_input(given)
        with at(f'station "{name}"') if len(inputs) > 1 else nullcontext():
            check(given)

    # The files are hashed before the training, during which a logger may add to its own.
    sources = output.input_sources(loader, inputs, model)

    # The model gives each cell's likeliest value.
    if isinstance(model, Bundle):
        imputed: Iterable[tuple[str, Imputation]] = [
            (name, imputing.apply(model, given)) for name, given in inputs.items()
        ]
    else:
        imputed = run(inputs)

    # `FilledRecord` makes rain and wind plausible, and puts the fills on the record's own rows.
    for name, closest in imputed:
        filled = FilledRecord(
            inputs[name], closest, rules, sources[name], output.stated_options(loader)
        )
        yield name, filled, output_of[name].write(filled)


def prepare(
    loader: Loader, model: Model, rules: FillRules, fitted: Fitted | None = None
) -> dict[str, FillInput]:
    """What each station's model will see. `fitted` is what it has learnt from, if anything."""
    bundle = model if isinstance(model, Bundle) else None
    records = loader.load(bundle.about.reference if bundle else None, network=rules.network)
    stations = dict(zip(records, loader.stations, strict=True))
    own = [name for name, station in stations.items() if not station.is_neighbour]
    inputs = {}
    for name in own:
        pick = model.pick if isinstance(model, Bundle) else model(name)
        variables = bundle.outputs if bundle else rules.variables
        lenders = {
            other: record
            for other, record in records.items()
            if other != name and (rules.network or pick.with_neighbours or other not in own)
        }
        place = f'station "{name}"' if own[1:] else next(iter(paths_of(stations[name].data)), "")
        with at(place) if place else nullcontext():
            inputs[name] = FillInput.of(
                records[name],
                pick,
                variables,
                lenders,
                in_network=rules.network,
                fitted=bundle.fitted if bundle else fitted,
                extent=rules.extent,
            ).with_earlier(bundle.earlier if bundle else lambda: None)
    return inputs
