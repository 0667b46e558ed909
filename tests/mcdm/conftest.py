import pytest


@pytest.fixture(autouse=True)
def farm_for_made_sweeps(empty_farm):
    """Nearly every test here writes a `MadeSweep` into its own farm."""
