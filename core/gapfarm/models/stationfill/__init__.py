"""StationFill: a classical gap filler that needs only NumPy and SciPy. See docs/stationfill.md."""

from gapfarm.models.entry import Entry, on_use
from gapfarm.models.parameters import values_suit

ENTRY = Entry(
    name="StationFill",
    family="classical",
    runtime="numpy",
    factory=on_use("gapfarm.models.stationfill.model:StationFill"),
    revision=3,
    optional=frozenset({"tuning_steps"}),
    rules=(values_suit({"tuning_steps": 1}),),
    warm_up={"tuning_steps": 1},
    transfers=True,
    gives_intervals=True,
    cost=1.0,
)
