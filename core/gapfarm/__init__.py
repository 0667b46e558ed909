"""Benchmark gap-filling models for weather stations on the boards that will run them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.filling.api import export, fill

__all__ = ["export", "fill", "results"]


def __getattr__(name: str) -> Any:
    """Imported on use, since pandas would slow every command's start."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gapfarm.filling import api

    return getattr(api, name)


def results(sweep: str) -> "pd.DataFrame":
    """A sweep's rows of the `results` view, from the farm that the environment names."""
    from gapfarm.store import queries
    from gapfarm.store.database import Database

    with Database.open().read() as connection:
        return queries.results(connection, sweep).frame()
