"""Chronos-2, Amazon's pretrained forecaster, as a gap filler. See docs/models.md."""

from gapfarm.models.chronos.weights import weights_folder
from gapfarm.models.entry import Entry, on_use
from gapfarm.models.interface import Params
from gapfarm.models.rules import at_least, values_suit

MIN_CONTEXT = 16
"""A side of a gap needs this many observed values, one of the network's patches, to be used."""

_PARAMS: Params = {"weights": "amazon/chronos-2", "context": 2048, "line_hours": 4.0}

ENTRY = Entry(
    name="Chronos-2",
    family="pretrained",
    runtime="chronos",
    extra="chronos",
    factory=on_use("gapfarm.models.chronos.model:Chronos2"),
    download=weights_folder,
    params=_PARAMS,
    rules=(values_suit(_PARAMS), at_least("context", MIN_CONTEXT)),
    uses_gpu=True,
    gives_intervals=True,
    cost=20,
    caveat=(
        "Its fit only loads the weights, and its pretraining may have included public stations. "
        "Short gaps get a straight line."
    ),
)
