"""File trees shaped like Jetsons', and a sensor that lags as theirs does."""

import math
import time
from contextlib import suppress

LAG_S = 0.43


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


def orin_nano(root):
    board = Board(root, "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super")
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


def lagging_w(load_file, idle_w):
    """What the chip shows now of the Heater model's load: a step response for each logged step."""
    watts = idle_w
    for line in load_file.read_text().splitlines():
        with suppress(ValueError):  # half written
            at, step_w = map(float, line.split())
            watts += step_w * -math.expm1((at - time.monotonic()) / LAG_S)
    return watts
