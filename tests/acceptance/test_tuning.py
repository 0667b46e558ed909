"""Searches, on a toy whose best setting is known: x = 3 and y = 2 fill with the mean."""

import signal

import numpy as np
import pytest

from gapfarm.store import artifacts
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm_mcdm.picks import recommended
from tests.commands import gapfarm, refusal, results, weather, write_sweep
from tests.farm import Farm, finished, until

VARIABLES = ["air_temp", "rel_humidity"]


@pytest.fixture(scope="module")
def one_worker(toys, postgres, tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("farm"), lease_s=20, postgres=postgres) as farm:
        farm.workers("one", torch=True)
        yield farm


@pytest.fixture
def tune(one_worker, own_farm, tmp_path, monkeypatch, request):
    """Runs a sweep named after the test, and gives its trials and its choices."""
    for key, value in one_worker.settings.items():
        monkeypatch.setenv(key, value)

    def tune(*options, frame=None, name=request.node.name, expect=0, **keys):
        keys = {"models": "Dial", "variables": VARIABLES, "tune": {}, **keys}
        stations = {"hill": weather(30) if frame is None else frame}
        tune.name, tune.path = name, write_sweep(tmp_path, stations, name=name, **keys)
        tune.said = gapfarm("run", tune.path, *options, expect=expect)
        return search(f"{name}-smoke" if options else name)

    return tune


def search(sweep):
    return [gapfarm("trials", sweep, "--json", *best).json for best in ([], ["--best"])]


def essence(rows):
    return [(row["repeat"], row["role"], row["trial"], row["params"], row["mae"]) for row in rows]


def setting(row):
    return row["params"]["x"], row["params"]["y"]


def test_the_papers_search_is_eight_distinct_valid_trials_with_the_compact_one_first(tune):
    trials, [best] = tune(preset="edge46", models=["Dial", "Lerp"])
    settings = list(map(setting, trials))
    assert settings[0] == (1, 1) and len(set(settings)) == 8 and (4, 4) not in settings
    assert setting(best) == setting(min(trials, key=lambda row: row["mae"]))
    tuned, untuned = (
        gapfarm("rank", tune.name, o, "--json").json for o in ("--tuned", "--untuned")
    )
    assert set(tuned["scores"]["topsis"]) == set(untuned["scores"]["topsis"]) == {"Dial", "Lerp"}
    assert (tuned["recommended"], untuned["recommended"]) == ("Dial", "Lerp")
    assert "Moved up: Dial (2 → 1) while its error fell" in tuned["reasons"]["Tuning"]
    assert recommended(tune.name).params == best["params"]

    more, _ = tune(preset="edge46", models=["Dial", "Lerp"], tune={"trials": 10})
    assert more[:8] == trials and "2 new jobs" in tune.said.out


def test_the_truth_of_no_repeats_test_cells_changes_a_trial_of_their_shared_search(tune):
    keys = {"models": "DLinear", "epochs": 1, "repeats": 2}
    keys["tune"] = {"trials": 3, "sampler": "tpe", "space": {"DLinear": {"epochs": [1, 2, 3]}}}
    trials, [best, second] = tune(**keys)
    assert best["params"] == second["params"]
    compact = [row for row in trials if (row["repeat"], row["trial"]) == (1, 0)]
    assert [row["params"]["epochs"] for row in compact] == [1, 2, 3]
    assert len({row["job_id"] for row in compact}) == 1 < len({row["mae"] for row in compact})
    with Database.open().read() as connection:
        cases = artifacts.sweep_cases(connection, find_sweep(connection, tune.name).id)
    tested = cases[0].mask.scored | cases[1].mask.scored

    frame = weather(30)
    frame[VARIABLES] -= tested * np.random.default_rng(0).uniform(3, 9, (len(frame), 2))
    again, [other, _] = tune(frame=frame, name="altered", **keys)
    assert essence(again) == essence(trials)
    assert other["params"] == best["params"] and other["mae"] != best["mae"]


def test_three_workers_and_a_killed_planner_give_one_workers_trials(tune, postgres, tmp_path):
    alone = tune(preset="edge46", repeats=2, params={"Dial": {"seconds": 0.3}})
    with Farm(tmp_path, lease_s=20, postgres=postgres) as farm:
        farm.worker("a", torch=True)  # for the masks
        farm.workers("b", "c")
        planner = farm.serve()
        gapfarm("run", tune.path, "--detach")
        until(lambda: any(row["state"] == "done" for row in results(tune.name)))
        planner.send_signal(signal.SIGKILL)
        farm.serve()
        assert len({row["worker"] for row in finished(tune.name)}) > 1
        assert list(map(essence, search(tune.name))) == list(map(essence, alone))


def test_a_failed_trial_is_logged_and_with_none_left_the_compact_configuration_stays(tune):
    params = {"Dial": {"breaks_at": 3}}
    trials, [best] = tune(preset="edge46", params=params, tune={"trials": 30}, expect=1)
    assert len(trials) == 19
    assert {row["params"]["x"] for row in trials if row["state"] == "failed"} == {3}
    assert best["state"] == "done" and setting(best) in {(2, 2), (4, 2)}

    space = {"Dial": {"x": [1]}}
    _, [best] = tune(params={"Dial": {"breaks_at": 1}}, tune={"space": space}, expect=1)
    assert best["note"] == "compact configuration: no trial succeeded"


def test_tpe_draws_from_ranges_and_checks_its_winner_on_a_second_mask(tune):
    space = {"Dial": {"seconds": {"low": 1e-4, "high": 1e-2, "log": True}}}
    rows, [best] = tune(tune={"sampler": "tpe", "trials": 12, "check": True, "space": space})
    checks = [row for row in rows if row["role"] == "check"]
    assert [row["trial"] for row in checks] == [0, best["trial"]]
    assert checks[1]["mae"] < checks[0]["mae"]
    assert len({row["params"]["seconds"] for row in rows}) > 8


def test_tuning_for_the_price_rule_prefers_the_quicker_of_two_equally_accurate(tune):
    params = {"Dial": {"x": 1, "y": 1, "seconds": 1.5}}
    table = {"check": False, "space": {"Dial": {"seconds": [0.0]}}}
    for objective, seconds in (("error", 1.5), ("price", 0.0)):
        _, [best] = tune(params=params, tune=table | {"objective": objective})
        assert best["params"]["seconds"] == seconds


def test_a_time_budget_ends_a_search_early(tune):
    trials, _ = tune(params={"Dial": {"seconds": 0.6}}, tune={"budget": "1s", "check": False})
    assert len(trials) in (1, 2)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_sweep_starts_from_exported_parameters(tune, tmp_path, form):
    _, [best] = tune(preset="edge46")
    (tmp_path / f"best.{form}").write_text(gapfarm("trials", tune.name, "--best", f"--{form}").out)
    start = {"trials": 0, "start_from": f"best.{form}"}
    trials, [started] = tune(name=f"from-{form}", gaps={"pattern": "blocks"}, tune=start)
    assert trials == [] and started["params"] == best["params"]


def test_a_smoke_run_is_short_and_never_mixes_with_real_rows(tune):
    trials, _ = tune("--smoke", preset="edge46", repeats=5)
    assert len(trials) == 2
    assert {row["kind"] for row in results(f"{tune.name}-smoke")} == {"smoke"}
    assert "no sweep" in refusal("results", tune.name)
    assert "smoke run" in refusal("rank", f"{tune.name}-smoke")
