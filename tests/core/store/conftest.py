"""Every test here that takes `db` runs on both databases."""

import pytest

from gapfarm.store.database import Database


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, empty_farm, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("GAPFARM_DATABASE_URL", request.getfixturevalue("postgres").new_farm())
    return Database.open()
