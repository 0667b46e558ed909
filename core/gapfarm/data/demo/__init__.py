"""Ten weeks of hourly readings at New York's three airports. See README.md for the credit."""

from pathlib import Path


def station_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.csv"))
