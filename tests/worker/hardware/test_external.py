"""Meters that are programs: what they print, how they fail, and the energy that comes of them."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.errors import InputError
from gapfarm.measurement import Disturbance
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware import external
from gapfarm_worker.hardware.external import ExternalMeter, parse
from gapfarm_worker.measurement.metering import PowerJudge
from gapfarm_worker.measurement.power import PowerSamples
from tests.worker import scripted_meter
from tests.worker.boards import write
from tests.worker.jobs import alive, eventually, measure, pids

MANUAL = Path(__file__).parents[3] / "docs" / "measurement.md"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(external, "_FIRST_WATCH_S", 0.2)
    monkeypatch.setattr(external, "RESTART_S", 0.2)


def forever(command):
    return f"while sleep 0.02; do {command}; done"


@pytest.mark.parametrize(
    "line",
    [
        *("4.18", "4,18", "+4.18", "4.180000e+00", "4.18 W", "4,18W", "4180 mW", "0.00418 kW"),
        *("4180000 µW", "power: 4.18", "P=4.18", '{"power": 4.18}', "Power: 4.18 watts"),
        *("5.1 V 0.82 A 4.18 W 12 mWh", "12:00:01 4.18W", "5.10V, 0.82A, 4.18W", "ch1=4.18W"),
    ],
)
def test_a_reading_as_meters_print_it(line):
    assert parse(line).watts == pytest.approx(4.18)


@pytest.mark.parametrize(
    "line",
    [
        *("Found 1 device", "INA219", "# 50", "time,watts", "1700000000,4.18", "5.1 0.82", "nan"),
        *("5.1 V", "12 Wh", "4 mWh", "800 W/m²", "cpu 2 W gpu 3 W", "5,234.5 mW", "12:00:01,4W"),
        *("null", "voltage: 5.1", '{"power": 4.18, "voltage": 230}', "2024-07-01", "4.1.8", "4 MW"),
    ],
)
def test_a_line_that_could_be_misread_is_no_reading(line):
    assert parse(line) is None


@given(
    st.floats(-500, 500),
    st.sampled_from([("", 1), (" W", 1), ("W", 1), (" mW", 1e3), ("uW", 1e6), (" kW", 1e-3)]),
    st.sampled_from(["", "power: ", "P = "]),
    st.sampled_from(".,"),
)
def test_the_spelling_does_not_matter(watts, unit, name, point):
    number = f"{watts * unit[1]:.9f}".replace(".", point)
    assert parse(f"{name}{number}{unit[0]}").watts == pytest.approx(watts, abs=1e-6)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("no-such-meter", "status 127.*not found"),
        ("echo 4.2", "status 0.*while true"),
        (forever("echo -4.2"), "would be -4.2 W"),
        (forever("echo 4200"), "add the unit"),
        (forever("echo 5.1 0.82"), 'last line was "5.1 0.82"'),
        (forever("echo 4.2 >&2"), "2>&1"),
        (forever("echo 4.2") + " | grep . | cat", "holding lines back"),
        ("echo 'Power (mW)';" + forever("echo 900"), "speaks of mW"),
        (forever("echo cpu: 2 W; echo gpu: 3 W"), 'several powers, such as "cpu" and "gpu"'),
    ],
)
def test_a_program_that_is_no_meter_is_refused_with_the_cause(monkeypatch, command, advice):
    monkeypatch.setattr(external, "LONGEST_SILENCE_S", 0.5)
    with pytest.raises(InputError, match=advice):
        ExternalMeter(command)


@pytest.mark.parametrize(
    "command",
    [
        forever("echo 4.2") + " | grep .",  # Into a pipe, this would hold its lines back.
        forever(r"printf '\033[32m4.2 W\033[0m\r'"),
        forever(r"printf '\377\n\n4.2\r\n'"),
        forever('echo "4.2$GAPFARM_DATABASE_URL"'),
    ],
)
def test_a_program_is_heard_line_by_line_and_told_no_password(monkeypatch, command):
    monkeypatch.setenv("GAPFARM_DATABASE_URL", "postgresql://user:secret@host/farm")
    with closing(ExternalMeter(command)) as meter:
        assert eventually(meter.read_w) == 4.2 and meter.period_s < 0.5


def test_the_program_dies_with_a_worker_that_is_killed(tmp_path):
    command = f"echo $$ > {tmp_path}/pid; " + forever("echo 4.2")
    start = f"import {external.__name__} as e; e.ExternalMeter({command!r}); input()"
    with subprocess.Popen([sys.executable, "-c", start], stdin=subprocess.PIPE) as worker:
        [pid] = eventually(lambda: pids(tmp_path / "pid"))
        worker.kill()
    assert eventually(lambda: not alive(pid))


def test_the_manuals_example_adds_up_a_raspberry_pis_rails(tmp_path, monkeypatch):
    rails = [" 3V7_WL_SW_A current(0)=0.1A", "VDD_CORE_A current(7)=2.5A"]
    rails += [" 3V7_WL_SW_V volt(8)=3.7V", "  VDD_CORE_V volt(15)=0.8V", " EXT5V_V volt(24)=5.1V"]
    write(tmp_path / "vcgencmd", "#!/bin/sh\ncat <<END\n" + "\n".join(rails) + "\nEND")
    (tmp_path / "vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    script = re.search(r"#!/bin/sh\n[^`]*vcgencmd[^`]*", MANUAL.read_text())[0]
    with closing(ExternalMeter(script)) as meter:
        assert meter.latest_w() == pytest.approx(0.1 * 3.7 + 2.5 * 0.8)


def scripted(load_file, period_s, kind):
    load_file.touch()
    return shlex.join(
        [sys.executable, scripted_meter.__file__, str(load_file), f"{period_s}", kind]
    )


def heated(runner, load_file, **changes):
    """A fit of 4 W and an impute of 9 W, on top of the meter's idle power."""
    params = {"fit_w": 4, "fit_s": 0.3, "impute_w": 9, "impute_s": 0.05, **changes}
    return measure(runner, "Heater", load_file=str(load_file), **params)


def test_a_known_energy_is_recovered_and_a_dead_meter_gives_none(toys, no_board, tmp_path):
    load, fault = tmp_path / "load", tmp_path / "load.fault"
    with (
        closing(ExternalMeter(scripted(load, 0.02, "mean"))) as meter,
        JobRunner(no_board, device="cpu", meter=meter, idle_s=0.5, padding_s=0.6) as runner,
    ):
        assert runner.machine.facts().meter == meter.label
        for failure in ("stall", "die"):
            assert eventually(runner.observer.is_quiet)
            costs = heated(runner, load).costs
            assert costs.fit_energy_j == pytest.approx(7 * costs.fit_s, rel=0.03)
            assert costs.impute_energy_j == pytest.approx(12 * costs.impute_s, rel=0.03)
            assert costs.idle_power_w == pytest.approx(3, rel=0.03)

            write(fault, failure)
            assert eventually(lambda: not runner.observer.is_quiet())
            unmetered = heated(runner, load)
            assert {unmetered.costs.fit_power_w, unmetered.costs.impute_energy_j} == {None}
            assert Disturbance.SAMPLES_MISSING in unmetered.conditions.disturbances
            fault.unlink()


def slow_readings(load_w, span, update_s, asked_s, averages, seed):
    """A plug on a board that idles at 3 W. It is asked every `asked_s` for its latest value."""
    rng = np.random.default_rng(seed)
    updates = np.arange(-rng.uniform(0, update_s), span[1] + 3 * update_s, update_s)
    over_s = update_s if averages else 1e-6
    share = (np.clip(updates, *span) - np.clip(updates - over_s, *span)) / over_s
    values = (3 + load_w * share) * rng.normal(1, 0.01, len(updates))
    t_s = np.arange(rng.uniform(0, asked_s), updates[-1], asked_s)
    shown = values[np.searchsorted(updates, t_s, side="right") - 1]
    return PowerSamples(t_s, shown, lag_s=0, range_w=(0.05, 160), period_s=asked_s)


@given(st.floats(0.5, 20), st.sampled_from([1.0, 0.1]), st.booleans(), st.integers(0, 1000))
def test_one_value_a_second_gives_the_power_unless_two_are_lost(load_w, asked_s, averages, seed):
    judge = PowerJudge(asked_s)
    judge.learn_idle(slow_readings(0, (0, 20), 1, asked_s, averages, seed), (1, 20))
    assert (judge.idle_w, judge.update_s) == pytest.approx((3, 1), rel=0.02)

    span = (3.0, 18.0)
    samples = slow_readings(load_w, span, 1, asked_s, averages, seed)
    assert judge.mean_w(samples, span, worked_s=15) == pytest.approx(3 + load_w, rel=0.02)
    for silent_from in (3.0, 9.0, 16.0):
        heard = (samples.t_s < silent_from) | (samples.t_s > silent_from + 2)
        assert judge.mean_w(samples._only(heard), span, worked_s=15) == Disturbance.SAMPLES_MISSING
