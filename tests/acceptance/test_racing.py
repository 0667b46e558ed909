import pandas as pd

from tests.commands import QUICK_GAPS, gapfarm, results, weather, write_sweep
from tests.farm import finished


def words(*arguments):
    said = gapfarm(*arguments)
    return " ".join(f"{said.out} {said.err}".split())


def fill_of(folder):
    return ["fill", folder / "hill.csv", "--sweep", "trial", "-o", folder / "filled.csv"]


def test_a_race_drops_the_hopeless_keeps_a_slow_starter_and_ranks_full_runs_only(
    toys, warm_worker, tmp_path
):
    stations = {"hill": weather(), "port": weather(seed=1)}
    keys = {"models": ["learners", "Raiser"], "gaps": QUICK_GAPS, "repeats": 3}
    race = {"max_time": "2s", "price": 0.2}
    gapfarm("run", write_sweep(tmp_path, stations, race=race, **keys), expect=1)
    rows = pd.DataFrame(results("trial"))
    finals = rows[rows.kind == "benchmark"]
    assert list(finals.model) == ["LateBloomer"] * 6
    assert {params["epochs"] for params in finals.params} == {20}
    assert finals.job_id.isin(rows[rows.kind == "screen"].job_id).all()

    ranking = gapfarm("rank", "trial", "--json").json
    dropped = ranking["dropped"]
    assert list(ranking["scores"]["topsis"]) == ["LateBloomer"] == [ranking["recommended"]]
    assert "round 1 (1 case, 1 of 20 epochs)" in dropped["Glutton"]
    assert "over the budget for time" in dropped["Glutton"]
    assert "a job failed" in dropped["Raiser"]
    assert "3 cases, 20 of 20" in dropped["Hopeless"] and "a chance of 0.0%" in dropped["Hopeless"]
    assert "above LateBloomer's" in dropped["Steady"]
    assert ranking["preferences"]["budgets"] == {"time": 2}
    assert ranking["race_risk"] <= 0.05
    assert gapfarm("rank", "trial", "--price", "50%", "--json").json["race_risk"] is None
    for command in (["rank", "trial"], ["compare", "trial", "trial"], fill_of(tmp_path)):
        assert "might win here" not in words(*command)
        assert "might win here" in words(*command, "--price", "50%")
    assert ranking["preferences"]["price"] == 0.2
    assert gapfarm("rank", "trial", "--price", "10%", "--json").json["preferences"]["price"] == 0.1
    assert "finalists only: LateBloomer" in ranking["reasons"]["Race"]
    gapfarm("report", "trial", "-o", tmp_path / "report.html")
    assert "Dropped from the race" in (tmp_path / "report.html").read_text()

    gapfarm("run", write_sweep(tmp_path, stations, **keys | {"models": ["Steady", "LateBloomer"]}))
    assert pd.DataFrame(results("trial")).kind.tolist() == ["benchmark"] * 12


def test_a_race_goes_on_through_rounds_that_need_no_new_job(toys, tmp_path):
    """With no epochs to vary and one case, every round is the same job."""
    path = write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS, race={})
    gapfarm("run", path, "--detach")
    rows = finished(within_s=30)
    assert len({row["job_id"] for row in rows}) == 2
    assert "benchmark" in {row["kind"] for row in rows}
    path = write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS, race={}, seed=7)
    said = gapfarm("run", path, "--detach")
    assert "2 dropped" in said.out and "takes back the dropped jobs" in said.err
    finished(within_s=30)


def test_a_race_and_its_ranking_mean_the_same_by_a_budget_for_ram(toys, warm_worker, tmp_path):
    """Any job has room in 150 MB, and no fill has."""
    keys = {"models": ["Steady"], "gaps": QUICK_GAPS, "deployed": False}
    said = gapfarm("run", write_sweep(tmp_path, race={"max_ram": 150}, **keys))
    assert "dropped every model: Steady was dropped after round 1" in " ".join(said.err.split())
    [row] = results("trial")
    assert row["ram_mb"] < 150 and "over the budget" in row["note"]


def test_a_budget_stops_a_job_under_way_and_a_larger_one_takes_the_race_up_again(
    toys, warm_worker, tmp_path
):
    keys = {"models": ["Steady", "Glutton"], "gaps": QUICK_GAPS, "deployed": False}
    keys |= {"params": {"Glutton": {"seconds": 30.0, "last": 1}}}
    said = gapfarm("run", write_sweep(tmp_path, race={"budget": "2s"}, **keys))
    assert "time was up before it could rule out Glutton" in " ".join(said.out.split())
    ranking = gapfarm("rank", "trial", "--json").json
    assert (ranking["recommended"], ranking["unexamined"]) == ("Steady", ["Glutton"])
    assert ranking["race_risk"] is None
    assert "It ended too soon to say" in words("rank", "trial")
    assert "before it could rule out Glutton" in words(*fill_of(tmp_path))
    assert "before it could rule out Glutton" in (tmp_path / "filled.csv.json").read_text()
    assert "Glutton" not in words(*fill_of(tmp_path), "--model", "Steady")

    keys["params"]["Glutton"]["seconds"] = 0.0
    gapfarm("run", write_sweep(tmp_path, race={"budget": "1h"}, **keys))
    ranking = gapfarm("rank", "trial", "--json").json
    assert (ranking["recommended"], ranking["unexamined"]) == ("Glutton", [])


def test_serve_runs_a_race_unattended_on_a_farm(farm, tmp_path):
    farm.workers("one", "two")
    farm.serve()
    keys = {"models": ["Steady", "LateBloomer", "Hopeless"], "gaps": QUICK_GAPS, "repeats": 4}
    gapfarm("run", write_sweep(tmp_path, race={}, **keys), "--detach")
    finals = [row["model"] for row in finished() if row["kind"] == "benchmark"]
    assert finals == ["LateBloomer"] * 4
