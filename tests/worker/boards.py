"""File trees shaped like Jetsons', and a sensor that lags as theirs does."""

import math
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

LAG_S = 0.43
IMITATED_SITE = Path(__file__).with_name("imitated_site")
ORIN_NANO_8GB, ORIN_NANO_4GB = "p3767-0005", "p3767-0004"


def write(path, value):
    """All at once, as the kernel answers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(f"{value}\n")
    draft.rename(path)


def quiet_machine(root):
    """A sysfs root with no board, beside accounts in which no other program ever runs."""
    write(root / "proc/stat", "cpu0 0 0 0 0 0 0 0 0 0 0")
    return root / "sys"


class Board:
    """`sys` is the value for GAPFARM_SYSFS_ROOT."""

    def __init__(self, root, model):
        self.root, self.sys = root, quiet_machine(root)
        self.rails = {}
        write(self.sys / "firmware/devicetree/base/model", f"{model}\0")
        write(root / "etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 38968081")
        modes = enumerate(["15W", "25W", "MAXN_SUPER"])
        lines = [f"< POWER_MODEL ID={number} NAME={name} >" for number, name in modes]
        write(root / "etc/nvpmodel.conf", "\n".join(["# < POWER_MODEL ID=1 NAME=x >", *lines]))
        self.set_mode(1)
        files = {
            "class/hwmon/hwmon0": {"name": "pwmfan"},
            "class/hwmon/hwmon3": {"name": "soctherm_oc", "oc1_event_cnt": 0, "oc3_event_cnt": 7},
            "class/thermal/thermal_zone0": {"type": "CPU-thermal", "temp": 45_500},
            "class/thermal/thermal_zone1": {"type": "gpu-thermal", "temp": 44_000},
            "class/thermal/thermal_zone2": {"type": "cv0-thermal", "temp": ""},
            "class/thermal/cooling_device0": {"type": "cpufreq-cpu0", "cur_state": 0},
            "class/thermal/cooling_device1": {"type": "pwm-fan", "cur_state": 2},
            "class/devfreq/17000000.gpu": {"min_freq": 306_000_000, "max_freq": 918_000_000},
            "devices/system/cpu/cpufreq/policy0": {
                "scaling_min_freq": 729_600,
                "scaling_max_freq": 1_344_000,
            },
        }
        for folder, values in files.items():
            for name, value in values.items():
                write(self.sys / folder / name, value)

    def set_mode(self, number):
        write(self.root / "var/lib/nvpmodel/status", f"pmode:{number:04} fmode:quiet")

    def add_monitor(self, folder, rails):
        """`rails` has a channel's label, millivolts and watts."""
        folder = self.sys / folder
        fixed = {"name": "ina3221", "samples": 512, "update_interval": 1, "curr4_input": 9999}
        for name, value in {**fixed, "in7_label": "sum of shunt voltages"}.items():
            write(folder / name, value)
        for channel, (label, millivolts, watts) in rails.items():
            write(folder / f"in{channel}_label", label)
            write(folder / f"in{channel}_input", millivolts)
            self.rails[label] = (folder / f"curr{channel}_input", millivolts)
            self.set_power(label, watts)

    def set_power(self, label, watts):
        """In the chip's steps of 8 mA. None leaves the file empty."""
        file, millivolts = self.rails[label]
        write(file, "" if watts is None else 8 * round(watts * 1e6 / millivolts / 8))


def orin_nano(root, module=ORIN_NANO_8GB):
    board = Board(root, "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super")
    compatible = f"nvidia,p3768-0000+{module}-super\0nvidia,{module}\0nvidia,tegra234\0"
    write(board.sys / "firmware/devicetree/base/compatible", compatible)
    rails = {1: ("VDD_IN", 5000, 4.8), 2: ("VDD_CPU_GPU_CV", 5000, 0.6), 3: ("VDD_SOC", 5000, 1.4)}
    board.add_monitor("class/hwmon/hwmon1", rails)
    return board


def agx_orin(root):
    """8.8 W in all. Its monitors show only under the driver, and in the reverse order."""
    board = Board(root, "NVIDIA Jetson AGX Orin Developer Kit")
    board.add_monitor(
        "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon2",
        {
            1: ("VDD_GPU_SOC", 20_000, 3.2),
            2: ("VDD_CPU_CV", 20_000, 1.6),
            3: ("VIN_SYS_5V0", 5000, 4),
        },
    )
    board.add_monitor(
        "bus/i2c/drivers/ina3221/1-0041/hwmon/hwmon1",
        {1: ("NC", 5000, 0), 2: ("VDDQ_VDD2_1V8AO", 5000, 0.6)},
    )
    return board


def rebuilt(report, root):
    """The board of a report from `gapfarm doctor --json`, as a value for GAPFARM_SYSFS_ROOT."""
    for name, text in report["files"].items():
        write(root / name, text or "")
    return quiet_machine(root)


@contextmanager
def following_the_load(sysfs, factor, lag_s=LAG_S):
    """Every current rises by `factor`, with the chip's lag, while a fork server has a job."""
    at_rest = {file: file.read_text().strip() for file in sysfs.rglob("curr[123]_input")}
    done = threading.Event()
    others = set(psutil.Process().children())  # such as the PostgreSQL that other tests share

    def has_job():
        with suppress(psutil.NoSuchProcess):
            started = set(psutil.Process().children()) - others
            return any(server.children() for server in started if server.name() != "sh")  # a meter

    def follow():
        shown, then = 1.0, time.monotonic()
        while not done.wait(0.05):
            before, then = then, time.monotonic()
            shown += ((factor if has_job() else 1) - shown) * -math.expm1((before - then) / lag_s)
            for file, milliamps in at_rest.items():
                write(file, milliamps and round(shown * int(milliamps)))

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def lagging_w(load_file, idle_w):
    """What the chip shows now of the Heater model's load: a step response for each logged step."""
    watts = idle_w
    for line in load_file.read_text().splitlines():
        with suppress(ValueError):  # half written
            at, step_w = map(float, line.split())
            watts += step_w * -math.expm1((at - time.monotonic()) / LAG_S)
    return watts
