import re
from dataclasses import fields, replace

import psutil
import pytest

from gapfarm.errors import FarmError
from gapfarm.measurement import HardwareFacts
from gapfarm_worker.hardware import board
from gapfarm_worker.hardware.gpu import Gpu
from gapfarm_worker.hardware.machine import Machine, class_name
from tests.worker.boards import ORIN_NANO_4GB, orin_nano, quiet_machine, write
from tests.worker.jobs import quick_runner

FACTS = HardwareFacts(
    "Intel(R) Xeon(R) Gold 6230 CPU @ 2.10GHz", None, "cpu", 1, None, "2.2", "1.5"
)


def test_a_jetson_describes_itself_and_follows_its_power_mode(nano, fake_gpu):
    fake_gpu("apart")
    with quick_runner(nano, device="auto") as runner:
        assert re.fullmatch(r"orin-nano-25w-[0-9a-f]{6}", class_name(runner.machine.facts()))
        assert (runner.machine.facts().device, runner.machine.facts().meter) == (
            "Orin",
            "INA3221 VDD_IN",
        )
        assert (runner.machine.details()["l4t"], runner.machine.details()["jetpack"]) == (
            "36.4.3",
            "6.2",
        )
        nano.set_mode(2)
        assert runner.machine.facts().power_mode == "MAXN_SUPER"


@pytest.mark.parametrize(
    ("compatible", "module"),
    [
        ("nvidia,p3768-0000+p3767-0004\0nvidia,p3767-0004\0nvidia,tegra234\0", "p3767-0004"),
        ("nvidia,p3737-0000+p3701-0005\0nvidia,tegra234\0nvidia,tegra23x\0", "p3701-0005"),
        ("acme,carrier\0nvidia,tegra234\0", "acme,carrier nvidia,tegra234"),
        ("raspberrypi,5-model-b\0brcm,bcm2712\0", None),
    ],
)
def test_a_jetsons_module_is_read_from_its_device_tree(tmp_path, compatible, module):
    write(tmp_path / "sys/firmware/devicetree/base/compatible", compatible)
    assert board.module(tmp_path / "sys") == module


def test_module_release_and_memory_formula_each_make_another_class(tmp_path):
    def name(board, in_rss=False):
        gpu = Gpu("Orin", None, "12.6", in_rss=in_rss)
        return class_name(Machine(board.sys, threads=1, gpu=gpu).facts())

    usual, twin, newer = (orin_nano(tmp_path / folder) for folder in "abc")
    write(newer.root / "etc/nv_tegra_release", "# R36 (release), REVISION: 4.7")
    small = orin_nano(tmp_path / "d", ORIN_NANO_4GB)
    assert name(usual) == name(twin)
    assert len({name(usual), name(small), name(newer), name(usual, in_rss=True)}) == 4


def test_a_machine_without_a_gpu_has_the_name_that_the_first_release_gave_it(tmp_path):
    facts = Machine(quiet_machine(tmp_path), threads=1, gpu=None).facts()
    same = replace(facts, board=FACTS.board, torch=FACTS.torch, pypots=FACTS.pypots)
    assert class_name(same) == "xeon-gold-6230-749989"


def test_pinned_clocks_are_another_power_mode(nano):
    write(nano.sys / "devices/system/cpu/cpufreq/policy0/scaling_min_freq", 1_344_000)
    assert board.power_mode(nano.sys) == "25W"
    write(nano.sys / "class/devfreq/17000000.gpu/min_freq", 918_000_000)
    assert board.power_mode(nano.sys) == "25W, pinned clocks"


def test_a_class_name_is_readable_and_differs_whenever_a_fact_does():
    assert re.fullmatch(r"xeon-gold-6230-[0-9a-f]{6}", class_name(FACTS))
    others = [replace(FACTS, **{field.name: "cpu "}) for field in fields(FACTS)]
    assert len({class_name(facts) for facts in (FACTS, *others)}) == len(others) + 1


@pytest.mark.parametrize(
    ("kind", "words"), [("absent", "finds no CUDA device"), ("broken", "no kernel image")]
)
def test_a_jetson_without_working_cuda_uses_its_cpu_only_when_asked(nano, fake_gpu, kind, words):
    fake_gpu(kind)
    before = set(psutil.Process().children())
    with (
        pytest.raises(FarmError, match=f"{words}.*--device cpu"),
        quick_runner(nano, device="auto"),
    ):
        pass
    assert set(psutil.Process().children()) <= before
    with quick_runner(nano, device="cpu") as runner:
        assert runner.machine.facts().device == "cpu"
