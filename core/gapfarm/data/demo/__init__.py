"""Ten weeks of hourly readings at New York's three airports. See README.md for the credit."""

from pathlib import Path

DEMO = Path(__file__).with_name("demo.toml")
"""The sweep file of `gapfarm demo`."""


def station_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.csv"))
