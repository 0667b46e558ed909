import re
from dataclasses import fields, replace

import psutil
import pytest

from gapfarm.errors import FarmError
from gapfarm.measurement import HardwareFacts
from gapfarm_worker.board import identity
from gapfarm_worker.hardware import class_name
from tests.worker.boards import write
from tests.worker.jobs import quick_lab

FACTS = HardwareFacts(
    "Intel(R) Xeon(R) Gold 6230 CPU @ 2.10GHz", None, "cpu", 1, None, "2.2", "1.5"
)


def test_a_jetson_describes_itself_and_follows_its_power_mode(nano, fake_gpu):
    fake_gpu("apart")
    with quick_lab(nano, device="auto") as lab:
        assert re.fullmatch(r"orin-nano-25w-[0-9a-f]{6}", class_name(lab.facts()))
        assert (lab.facts().device, lab.facts().meter) == ("Orin", "INA3221 VDD_IN")
        assert (lab.board()["l4t"], lab.board()["jetpack"]) == ("36.4.3", "6.2")
        nano.set_mode(2)
        assert lab.facts().power_mode == "MAXN_SUPER"


def test_pinned_clocks_are_another_power_mode(nano):
    write(nano.sys / "devices/system/cpu/cpufreq/policy0/scaling_min_freq", 1_344_000)
    assert identity.power_mode(nano.sys) == "25W"
    write(nano.sys / "class/devfreq/17000000.gpu/min_freq", 918_000_000)
    assert identity.power_mode(nano.sys) == "25W, pinned clocks"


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
    with pytest.raises(FarmError, match=f"{words}.*--device cpu"), quick_lab(nano, device="auto"):
        pass
    assert set(psutil.Process().children()) <= before
    with quick_lab(nano, device="cpu") as lab:
        assert lab.facts().device == "cpu"
