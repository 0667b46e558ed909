"""Which costs are ranked: never a disturbed one that has a clean twin, nor a board's own offset."""

import pytest

from gapfarm.errors import InputError
from gapfarm.store import tables
from gapfarm_orchestrator.api.ranking import rank_sweep
from tests.commands import gapfarm, results
from tests.mcdm.sweeps import MadeSweep


def ranked(made, **options):
    return rank_sweep(made.db, made.name, **options)


def row(made, model, **options):
    return ranked(made, **options).table.set_index("model").loc[model]


def first_at_hill(station, scenario, repeat):
    return (station, repeat) == ("hill", 0)


def others(*case):
    return not first_at_hill(*case)


def at(name):
    return lambda station, *_: station == name


def test_a_disturbed_jobs_error_counts_and_its_costs_give_way_to_its_stations_clean_ones():
    made = MadeSweep()
    made.add("Net", 0.7, first_at_hill, fit_s=500, power_w=45, disturbed="throttled")
    made.add("Net", 0.1, lambda s, _, r: s == "hill" and r > 0, fit_s=4, impute_s=0, power_w=5)
    made.add("Net", 0.1, at("port"), fit_s=10, impute_s=0, power_w=6)
    net = row(made, "Net", max_power=7, max_time=11)
    assert net.standing == "pick"
    assert (net.mae, net.time_s, net.power_w, net.energy_j) == pytest.approx((0.2, 7, 5.5, 40))
    assert "1 disturbed job are replaced" in ranked(made).warnings[0]
    printed = " ".join(gapfarm("rank", made.name).out.split())
    assert f"`gapfarm retry {made.name} --disturbed`" in printed


def test_a_station_with_no_clean_job_borrows_from_another_in_proportion_but_keeps_its_peak():
    made = MadeSweep()
    made.add("Other", 0.5, at("hill"), fit_s=30, impute_s=0)
    made.add("Other", 0.5, at("port"), fit_s=10, impute_s=0)
    made.add("Net", 0.1, at("hill"), fit_s=500, ram_mb=900, disturbed="throttled")
    made.add("Net", 0.1, at("port"), fit_s=2, impute_s=0, ram_mb=300)
    assert row(made, "Net").time_s == pytest.approx((3 * 2 + 2) / 2)
    assert ranked(made, max_ram=800).recommended == "Other"


def test_a_model_that_was_never_clean_is_ranked_as_measured_with_a_warning():
    made = MadeSweep()
    made.add("Other", 0.5, fit_s=1)
    made.add("Net", 0.1, fit_s=500, impute_s=0, disturbed="throttled")
    assert row(made, "Net").time_s == 500
    assert "6 disturbed jobs may be too high: Net" in ranked(made).warnings[0]


def test_tuned_results_never_borrow_the_costs_of_untuned_ones():
    made = MadeSweep()
    made.add("Net", 0.5, fit_s=1)
    made.add("Net", 0.4, role="tuned", fit_s=50, impute_s=0, disturbed="throttled")
    assert row(made, "Net").time_s == 50


@pytest.mark.parametrize("disturbed", [None, "no power samples"])
def test_one_job_in_18_without_power_samples_leaves_power_in_the_ranking(disturbed):
    made = MadeSweep()
    made.add("Mean", 0.8, power_w=5)
    made.add("Lerp", 0.7, power_w=6)
    made.add("Net", 0.4, others, fit_s=2, power_w=9)
    made.add("Net", 0.4, first_at_hill, fit_s=2, disturbed=disturbed)
    ranking = ranked(made, price_on="energy", max_power=10)
    assert "power_w" in ranking.to_dict()["criteria"]
    assert ranking.table.power_w.tolist() == pytest.approx([9, 6, 5])
    assert "Net" in ranking.warnings[0] and "sensor" not in " ".join(ranking.warnings)


def test_a_model_with_no_power_samples_at_all_is_named_and_the_sensor_is_not_blamed():
    made = MadeSweep(stations=["hill"], repeats=1)
    made.add("Mean", 0.8, power_w=5)
    made.add("Net", 0.4)
    said = " ".join(ranked(made).warnings)
    assert "no power samples from any job of Net" in said and "sensor" not in said
    with pytest.raises(InputError, match="power_w was not measured for Net"):
        ranked(made, max_power=10)


def test_where_its_jobs_ran_does_not_move_a_model_and_the_stored_rows_stay_raw():
    def topsis(name, worker_of):
        made = MadeSweep(name=name)
        made.join("low", idle_power_w=4.8)
        made.join("high", idle_power_w=5.0)
        for model, error, load_w in (("A", 0.50, 0.05), ("B", 0.51, 0.1), ("C", 0.6, 0.15)):
            worker = worker_of[model]
            made.add(model, error, worker=worker, power_w={"low": 4.8, "high": 5}[worker] + load_w)
        return ranked(made).table.set_index("model")

    one = topsis("one", {"A": "high", "B": "low", "C": "high"})
    other = topsis("other", {"A": "low", "B": "high", "C": "low"})
    for table in (one, other):
        assert table.power_w.tolist() == pytest.approx([4.95, 5.0, 5.05])
        assert table.topsis.tolist() == [1, 2, 3]
    assert {round(each["power_w"], 2) for each in results("one")} == {5.05, 4.9, 5.15}


def test_a_boards_offset_is_interpolated_between_idle_and_load_and_reaches_time_and_energy():
    made = MadeSweep()
    made.join("a", idle_power_w=5, reference_power_w=9, reference_s=1)
    made.join("b", idle_power_w=5, reference_power_w=9, reference_s=1)
    made.join("odd", idle_power_w=5.2, reference_power_w=10.2, reference_s=1.25)
    made.add("A", 0.5, worker="a", power_w=6)
    made.add("B", 0.5, worker="b", power_w=6)
    made.add("Net", 0.4, worker="odd", fit_s=10, impute_s=2.5, power_w=7.7)
    net = row(made, "Net")
    assert (net.power_w, net.time_s, net.energy_j) == pytest.approx((7, 10, 70))
    assert row(made, "A").power_w == pytest.approx(6)


def test_workers_of_one_machine_share_its_speed_whatever_their_reference_jobs_took():
    made = MadeSweep()
    made.join("first", host="laptop", reference_s=1)
    made.join("second", host="laptop", reference_s=3)
    made.add("A", 0.5, worker="first", fit_s=10, impute_s=0)
    made.add("B", 0.5, worker="second", fit_s=10, impute_s=0)
    assert ranked(made).table.time_s.tolist() == [10, 10]


def test_a_stored_fit_is_corrected_for_the_board_that_ran_the_fit():
    made = MadeSweep(stations=["hill"], repeats=1)
    made.join("quick", reference_s=1)
    made.join("slow", reference_s=3)
    made.add("Fit", 0.5, worker="slow", fit_s=30)
    made.add("Net", 0.4, worker="quick", fit_s=30, impute_s=1)
    jobs = {each["model"]: each["job_id"] for each in results("made")}
    with made.db.write() as connection:
        need = {"job_id": jobs["Net"], "role": "fit", "source_id": jobs["Fit"]}
        connection.execute(tables.needs.insert(), need)
    assert row(made, "Net").time_s == pytest.approx(30 / 1.5 + 1 / 0.5)


def first_repeat(station, scenario, repeat):
    return repeat == 0


def later_repeats(station, scenario, repeat):
    return repeat > 0


@pytest.fixture
def helped():
    """Each model's first repeat is measured on a board, and a workstation runs the others."""
    made = MadeSweep()
    made.join("one")
    made.join("desk", "workstation")
    made.change(hardware=["orin"])
    for model, error in (("Net", 0.4), ("Mean", 0.8)):
        made.add(model, error, later_repeats, measured=False, worker="desk", hardware="orin")
    made.add("Mean", 0.8, first_repeat, power_w=5)
    return made


def test_accuracy_only_jobs_count_for_errors_and_never_thin_or_cloud_the_costs(helped):
    helped.add("Net", 0.1, first_at_hill, fit_s=10, impute_s=0, power_w=6, ram_mb=900)
    helped.add("Net", 0.1, lambda s, _, r: (s, r) == ("port", 0), fit_s=30, impute_s=0, power_w=8)
    ranking, net = ranked(helped), row(helped, "Net")
    assert (net.mae, net.time_s, net.power_w, net.ram_mb) == pytest.approx((0.3, 20, 7, 700))
    assert net.mae_lower < 0.3 < net.mae_upper
    assert ranked(helped, max_ram=800).recommended == "Mean"
    assert not any("power" in sentence for sentence in ranking.warnings)
    assert ranking.reasons["Measured"].startswith(
        "4 of the 12 ranked jobs, each model's first repeat at each station, on orin. "
        "The rest ran on workstation"
    )
    assert ranking.to_dict()["completeness"]["accuracy_only"] == {"workstation": 8}


def test_a_case_is_not_ranked_before_each_of_its_models_is_measured_at_that_station(helped):
    helped.add("Net", 0.4, first_at_hill, fit_s=10, impute_s=0, power_w=6)
    helped.add("Net", 0.4, lambda s, _, r: (s, r) == ("port", 0), state="queued")
    assert {case.station for case in helped.decide().main.completeness.cases} == {"hill"}
    assert row(helped, "Net").time_s == 10


def test_accuracy_only_jobs_are_no_clean_twins_for_a_disturbed_one(helped):
    helped.add("Net", 0.4, first_repeat, fit_s=500, power_w=6, disturbed="throttled")
    assert "2 disturbed jobs may be too high: Net" in ranked(helped).warnings[0]


def test_a_board_that_joins_again_after_the_sweep_does_not_move_its_costs():
    made = MadeSweep()
    made.join("quick", reference_s=1)
    made.join("slow", reference_s=3)
    made.add("A", 0.5, worker="quick", fit_s=10, impute_s=0)
    made.add("B", 0.5, worker="slow", fit_s=30, impute_s=0)
    made.join("slow", reference_s=9)
    assert ranked(made).table.time_s.tolist() == pytest.approx([20, 20])
