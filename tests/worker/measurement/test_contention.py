import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gapfarm.measurement import Conditions, Disturbance
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.measurement import contention
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.reference_job import reference_run
from tests.worker.boards import write
from tests.worker.jobs import competitor, measure, quick_runner

REAL_STAT = Path("/proc/stat")

# Each span lasts 10 s. The worker and `gapfarm run` poll for 0.5 s of it.
QUIET = {
    "computing": {"own_s": 9.9, "queued_s": 0.1, "busy_s": 10.4, "idle_s": 9.6},
    "computing on the only core": {"own_s": 9.5, "queued_s": 0.5, "busy_s": 10},
    "asleep on the only core": {"own_s": 0.001, "busy_s": 0.5, "idle_s": 9.5},
    "waiting for a GPU": {"own_s": 2, "queued_s": 0.1, "busy_s": 2.5, "idle_s": 57.5},
    "a thread for each of two cores": {"own_s": 19.5, "queued_s": 0.5, "busy_s": 20},
    "eight threads on two cores": {"own_s": 19.5, "queued_s": 60.5, "busy_s": 20},
    "beside another guest's idle cores": {"own_s": 1, "busy_s": 1.5, "idle_s": 17, "stolen_s": 1.2},
}


@pytest.mark.parametrize("case", QUIET)
def test_a_quiet_job_is_not_held_up(case):
    use = CpuUse(wall_s=10, machine_busy_s=QUIET[case]["busy_s"], **QUIET[case])
    assert not use.held_up and not use.had_company


@pytest.mark.parametrize(
    ("accounts", "lost_s"),
    [
        ({"own_s": 2.5, "queued_s": 7.5, "busy_s": 10}, 7.5),
        ({"own_s": 2.5, "busy_s": 10}, 7.5),  # The kernel keeps no run-queue delay.
        ({"own_s": 3, "busy_s": 6, "idle_s": 4}, 3),  # Nor here, and the job sleeps for 4 s.
        ({"own_s": 12, "queued_s": 8, "busy_s": 20}, 4),  # Two threads each lose 4 s.
        ({"own_s": 7, "busy_s": 7, "stolen_s": 3}, 3),
        ({"own_s": 8, "busy_s": 16, "stolen_s": 4, "idle_s": 20}, 2),  # Half is another's loss.
    ],
)
def test_the_time_lost_to_others_is_worked_out(accounts, lost_s):
    use = CpuUse(wall_s=10, **accounts)
    assert use.lost_s == pytest.approx(lost_s)
    assert use.held_up


def test_a_loss_below_the_accounts_resolution_is_not_held_against_a_short_job():
    assert not CpuUse(wall_s=0.05, own_s=0.02, queued_s=0.03, busy_s=0.05).held_up


def test_the_cores_accounts_are_read_in_seconds_and_split_by_the_jobs_cores(tmp_path):
    ours, stat = min(os.sched_getaffinity(0)), tmp_path / "stat"
    write(stat, f"cpu  9 9 9 9 9 9 9 9\ncpu{ours} 1 1 1 1 1 1 1 1 0 0\ncpu9999 0 0 0 0 0 0 0 0")
    watch = CpuWatch(stat)
    write(stat, f"cpu{ours} 101 21 31 401 51 7 5 81 9 9\ncpu9999 300 0 0 9 0 0 0 9\nctxt 5")
    use = watch.use()
    assert (use.busy_s, use.idle_s, use.stolen_s) == pytest.approx((1.6, 4.5, 0.8))
    assert use.machine_busy_s == pytest.approx(4.6)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_program_on_the_jobs_core_disturbs_it(toys, tmp_path, threads):
    with competitor(), JobRunner(tmp_path / "sys", device="cpu") as runner:
        measured = measure(runner, "Cruncher", cpu_s=0.5, threads=threads)
    assert measured.conditions.disturbances == ("other programs held the job up",)
    assert measured.conditions.passing
    if threads == 1:
        assert measured.costs.fit_s - measured.conditions.held_up_s == pytest.approx(0.5, abs=0.15)


def test_cpu_time_against_wall_time_suffices_where_the_kernel_keeps_no_delay(monkeypatch):
    monkeypatch.setattr(contention, "_queued_s", dict)
    with competitor():
        monkeypatch.setattr(contention, "descendants_cpu_s", lambda: 0)  # It is our child.
        watch, until = CpuWatch(REAL_STAT), time.process_time() + 0.3
        while time.process_time() < until:
            pass
        assert watch.use().held_up


def test_a_sleeping_job_is_not_held_up_even_by_a_program_on_its_core(toys, tmp_path):
    with competitor(), JobRunner(tmp_path / "sys", device="cpu") as runner:
        assert measure(runner, "Sleeper", seconds=2.5).conditions.disturbances == ()


def test_the_processes_that_a_job_starts_are_not_other_programs(runner):
    assert runner.call("numpy", own_time_with_a_busy_child, timeout_s=60) >= 0.18


def own_time_with_a_busy_child():
    watch, (reader, writer) = CpuWatch(REAL_STAT), os.pipe()
    if os.fork() == 0:
        while time.process_time() < 0.2:
            pass
        os.write(writer, b"!")
        time.sleep(60)
    os.read(reader, 1)
    return watch.use().own_s


def load(board):
    """A `keep_going` under which a core that no job uses works harder than any could."""

    def keep_going():
        write(board.root / "proc/stat", f"cpu9999 {round(time.monotonic() * 1e4)} 0 0 0 0 0 0 0")
        return True

    keep_going()
    return keep_going


def test_load_on_another_core_spoils_a_boards_power_and_its_reference_job(toys, nano):
    with quick_runner(nano, padding_s=0.3) as runner:
        conditions = measure(runner, "Sleeper", load(nano), seconds=0.3).conditions
        assert conditions.disturbances == ("other programs drew power",)

        run = reference_run(runner.machine, padding_s=0.3)
        run = replace(run, params={"rounds": 10})
        server = runner._servers["numpy"]
        assert runner.observer.measure_cleanly(run, server, load(nano)) is None
        assert runner.observer.measure_cleanly(run, server, lambda: True).fit_s > 0


def test_idle_power_is_not_taken_from_a_busy_board(toys, nano, caplog):
    caplog.set_level("INFO", "gapfarm_worker")
    with quick_runner(nano, idle_s=0.3) as runner:
        nano.set_mode(0)
        busy = measure(runner, "Zero", load(nano))
        assert (busy.costs.idle_power_w, busy.costs.fit_net_energy_j) == (None, None)
        assert "idle power is unknown" in busy.conditions.disturbances
        assert "leave this machine alone" in caplog.text and "power is unknown" in caplog.text
        assert measure(runner, "Zero").costs.idle_power_w == pytest.approx(4.8)


def test_measuring_again_could_help_only_if_a_disturbance_passes():
    assert not Conditions().passing
    assert not Conditions(disturbances=(Disturbance.NOT_WARMED_UP, Disturbance.NOT_COOLED)).passing
    assert Conditions(disturbances=(Disturbance.NOT_WARMED_UP, Disturbance.OVER_CURRENT)).passing


@pytest.mark.parametrize(
    ("other_cores", "threads", "has_room"),
    [(0.1, 4, True), (3, 1, True), (3, 2, False), (4, 1, False)],
)
def test_a_machine_of_four_cores_is_quiet_while_each_thread_would_have_one(
    monkeypatch, other_cores, threads, has_room
):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3})
    use = CpuUse(wall_s=2, own_s=0.5, busy_s=0.5 + 2 * other_cores)
    assert use.left_room_for(threads) == has_room
