import subprocess
import sys
from ctypes import c_double

from gapfarm_worker.isolation import fork_server, kernel

STALL_IN_THE_LAST_LOOK = """
import ctypes, os, time
from multiprocessing import Pipe
from gapfarm_worker.isolation import fork_server, kernel

def resident_mb(pid):
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    time.sleep(fork_server._STALL_S)
    return 0

kernel.resident_mb = resident_mb
reader, writer = os.pipe()
if (pid := os.fork()) == 0:
    time.sleep(0.3)
    os._exit(0)
os.close(writer)
control, held = Pipe()
gpu_mb = ctypes.c_double()
result = fork_server.supervise(pid, log_fd=reader, control=control, limit_mb=100, gpu_mb=gpu_mb)
print(result.stalled)
"""


def test_a_stall_that_outlasts_the_job_is_noticed():
    """In its own process, since a supervisor kills all its descendants."""
    assert subprocess.check_output([sys.executable, "-c", STALL_IN_THE_LAST_LOOK]) == b"True\n"


def test_the_limit_counts_resident_swapped_and_gpu_memory_and_a_passing_swap_is_seen(monkeypatch):
    resident, swapped = iter([300, 340, 100, 200]), iter([60, 20, 260, 0])
    monkeypatch.setattr(kernel, "resident_mb", lambda _: next(resident))
    monkeypatch.setattr(kernel, "swapped_mb", lambda _: next(swapped))
    watch, totals = fork_server.ProcessWatch(0, c_double(50)), []
    for _ in range(4):
        watch.look()
        totals.append(watch.memory_mb)
    assert totals == [410, 410, 410, 250]
    assert watch.swapped_out_mb == 240
