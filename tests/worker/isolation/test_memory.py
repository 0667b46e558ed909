import pickle
import subprocess
import sys

import numpy as np
import pytest

from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.kernel import default_limit_mb
from tests.worker.boards import write
from tests.worker.jobs import failure, inputs, measure, quick_runner, thread_counts

FRESH = """
import pickle, re, sys
from gapfarm.models.catalogue import entry
from gapfarm.models.interface import Setup

name, params, setup, inputs = pickle.load(sys.stdin.buffer)
model = entry(name).build(params, Setup(*setup))
model.fit(inputs)
values = model.impute(inputs).values
peak_mb = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
with open(sys.argv[1], "wb") as file:
    pickle.dump((peak_mb, values), file)
"""


@pytest.fixture(scope="module")
def two_threads(toys, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            patch.setenv(name, "1")
        with JobRunner(tmp_path_factory.mktemp("sys"), threads=2, device="cpu") as runner:
            yield runner


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "params"), [("Zero", {}), ("Hog", {"mb": 60}), ("SAITS", {"epochs": 2})]
)
def test_ram_and_answer_are_those_of_a_fresh_interpreter(two_threads, tmp_path, model, params):
    request = pickle.dumps((model, params, (42, 86_400, 21_600), inputs(1000)))
    subprocess.run([sys.executable, "-c", FRESH, tmp_path / "out"], input=request, check=True)
    fresh_mb, fresh_values = pickle.loads((tmp_path / "out").read_bytes())

    measured = measure(two_threads, model, rows=1000, **params)
    assert measured.costs.ram_mb == pytest.approx(fresh_mb, rel=0.1)
    np.testing.assert_allclose(measured.output.imputation.values, fresh_values, atol=1e-5)


def test_the_thread_count_overrides_the_environment_in_every_library(two_threads):
    assert two_threads.call("pypots", thread_counts, timeout_s=60) == {2}


@pytest.mark.parametrize(("kind", "rss_mb"), [("in RSS", 100), ("apart", 0)])
def test_gpu_memory_is_counted_once(toys, nano, fake_gpu, kind, rss_mb):
    fake_gpu(kind)
    with quick_runner(nano, device="auto") as runner:
        small, large = (measure(runner, "GpuHog", mb=mb).costs for mb in (1, 101))
        assert measure(runner, "Zero").costs.gpu_reserved_mb is None
        assert (
            failure(measure, runner, "GpuHog", mb=101, memory_limit_mb=100).cause == "out_of_memory"
        )
    assert large.gpu_reserved_mb == 101
    assert large.rss_mb - small.rss_mb == pytest.approx(rss_mb, abs=5)
    assert large.ram_mb - small.ram_mb == pytest.approx(100, abs=5)


def test_a_job_is_ended_once_rss_and_gpu_memory_together_pass_the_limit(toys, nano, fake_gpu):
    fake_gpu("apart")
    limits = {"memory_limit_mb": 250, "timeout_s": 10}
    with quick_runner(nano, device="auto") as runner:
        for mb, cpu_mb in ((150, 0), (1, 150)):
            assert measure(runner, "GpuHog", mb=mb, cpu_mb=cpu_mb, seconds=0.3, **limits)
        failed = failure(measure, runner, "GpuHog", mb=150, cpu_mb=150, seconds=60, **limits)
    assert failed.cause == "out_of_memory"


@pytest.mark.parametrize(
    ("before_mb", "after_mb", "clean"), [(361, 361, True), (0, 361, False), (361, 0, False)]
)
def test_swap_hides_no_memory_and_swapping_disturbs(runner, before_mb, after_mb, clean):
    swapped = measure(runner, "Swapped", swapped_mb=[before_mb, after_mb])
    assert swapped.costs.ram_mb - measure(runner, "Zero").costs.ram_mb == pytest.approx(361, abs=2)
    assert swapped.conditions.disturbances == (() if clean else ("the job's memory was swapped",))


@pytest.mark.parametrize(
    ("cgroup", "files", "limit_mb"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, 6144),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 2**31}, 1536),
        ("4:memory:/docker/1\n1:cpu:/", {"memory/memory.limit_in_bytes": 2**30}, 768),
    ],
)
def test_the_default_limit_leaves_a_quarter_of_what_there_is(tmp_path, cgroup, files, limit_mb):
    write(tmp_path / "proc/meminfo", f"MemTotal:  {8 * 2**20} kB\nMemFree: 1 kB")
    write(tmp_path / "proc/self/cgroup", cgroup)
    for name, value in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, value)
    assert default_limit_mb(tmp_path) == limit_mb
