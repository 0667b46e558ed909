"""StationFill: a classical gap filler that needs only NumPy and SciPy. See docs/stationfill.md."""

from gapfarm.models.entry import Entry, on_use

ENTRY = Entry(
    name="StationFill",
    family="classical",
    runtime="numpy",
    factory=on_use("gapfarm.models.stationfill.model:StationFill"),
    revision=3,
    transfers=True,
    gives_intervals=True,
    cost=1.0,
)
