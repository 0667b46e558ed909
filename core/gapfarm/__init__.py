"""Benchmark gap-filling models for weather stations on the boards that will run them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def results(sweep: str) -> "pd.DataFrame":
    """A sweep's rows of the `results` view, from the farm that the environment names."""
    from gapfarm.store import queries
    from gapfarm.store.database import Database

    with Database.open().read() as connection:
        return queries.results(connection, sweep).frame()
