"""No model can see what it is scored on: changing the hidden truth changes none of its fills.

Each test runs a sweep, moves the hidden values in the station's file, and runs it again. So a leak
anywhere between the file and the model shows, be it through scaling, prefilling or tuning.
"""

import numpy as np
import pytest

from gapfarm.models import catalogue
from gapfarm.store import artifacts
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from tests.commands import gapfarm, results, weather, write_sweep
from tests.core.models.records import small

pytestmark = pytest.mark.usefixtures("warm_worker")

VARIABLES = ["air_temp", "rel_humidity"]
TARGET = "port"
GAPS = {"pattern": "faults", "rate": 0.25}


def station(days, seed):
    """With short gaps of its own, for `prefill` to draw lines across."""
    frame = weather(days, seed=seed)[VARIABLES]
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.15)


def run(folder, name, stations, models, **keys):
    """The target's case, and its rows and fills by model, role and trial."""
    params = {model: small(catalogue.entry(model)) for model in models if "tune" not in keys}
    keys |= {"name": name, "models": models, "params": params, "variables": VARIABLES}
    gapfarm("run", write_sweep(folder, stations, prefill="4h", **{"gaps": GAPS} | keys))
    with Database.open().read() as connection:
        sweep_id = find_sweep(connection, name).id
        fills = artifacts.sweep_fills(connection, sweep_id)
        cases = {case.station: case for case in artifacts.sweep_cases(connection, sweep_id)}
    rows = {
        (row["model"], row["role"], row["trial"]): row | {"fills": fills.get(row["job_id"])}
        for row in results(name)
        if row["station"] == TARGET
    }
    return cases[TARGET], rows


def leaks(folder, stations, models, **keys):
    """The jobs whose output follows the hidden truth."""
    case, before = run(folder, "original", stations, models, **keys)
    altered, scored = stations[TARGET].copy(), case.mask.scored
    shifts = np.random.default_rng(1).uniform(1, 2, scored.shape).round(2)
    altered.loc[case.series.stamps, list(case.series.variables)] -= scored * shifts
    same_case, after = run(folder, "altered", stations | {TARGET: altered}, models, **keys)

    np.testing.assert_array_equal(same_case.mask.scored, scored)
    assert after.keys() == before.keys() and {model for model, *_ in after} == set(models)
    leaking = []
    for job, row in after.items():
        if row["kind"] == "trial":
            # A trial is scored on other cells, and its error decides the parameters.
            unchanged = row["mae"] == before[job]["mae"]
        else:
            assert row["mae"] != before[job]["mae"], f"{job} was not scored on the new truth"
            unchanged = np.array_equal(row["fills"], before[job]["fills"])
        if not unchanged:
            leaking.append(job)
    return leaking


def test_no_model_of_the_catalogue_sees_the_hidden_truth(tmp_path):
    """Those that cannot run without neighbours are in the next test."""
    everything = catalogue.groups()["all"]
    models = [name for name in everything if not catalogue.entry(name).needs_neighbours]
    assert leaks(tmp_path, {TARGET: station(3, seed=0)}, models) == []


@pytest.mark.parametrize("protocol", [{}, {"fit": {"on": "past"}}], ids=["same period", "past"])
def test_no_model_sees_it_through_its_neighbours(tmp_path, protocol):
    """Every model gets the same inputs, so these quick ones stand for the networks too."""
    everything = catalogue.groups()["all"]
    needy = [name for name in everything if catalogue.entry(name).needs_neighbours]
    models = [*needy, "StationFill", "EMB"]
    days = 20 if protocol else 3
    stations = {"hill": station(days, seed=1), TARGET: station(days, seed=0)}
    assert leaks(tmp_path, stations, models, neighbours=True, **protocol) == []


def test_a_model_that_was_fitted_elsewhere_does_not_see_it(tmp_path):
    stations = {"hill": station(5, seed=1), TARGET: station(5, seed=0)}
    assert leaks(tmp_path, stations, ["StationFill"], fit={"on": "composite"}) == []


def test_nothing_after_a_tail_informs_its_fills(tmp_path):
    stations = {"hill": station(8, seed=1), TARGET: station(8, seed=0)}
    keys = {"gaps": {"pattern": "tail", "length": "12h"}, "neighbours": True}
    case, before = run(tmp_path, "original", stations, ["StationFill"], **keys)
    later = case.series.stamps[np.flatnonzero(case.mask.scored.any(axis=1))[-1] + 1 :]
    assert len(later)
    for frame in stations.values():
        frame.loc[later] += 1.5
    _, after = run(tmp_path, "altered", stations, ["StationFill"], **keys)
    [(one, other)] = zip(before.values(), after.values(), strict=True)
    assert one["job_id"] != other["job_id"] and (one["fills"] == other["fills"]).all()


def test_tuning_does_not_see_it(tmp_path):
    tune = {"trials": 2, "block": "12h"}
    assert leaks(tmp_path, {TARGET: station(8, seed=0)}, ["TimeOfDayMean"], tune=tune) == []
