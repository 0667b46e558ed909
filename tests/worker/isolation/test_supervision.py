import subprocess
import sys

STALL_IN_THE_LAST_LOOK = """
import os, time
from multiprocessing import Pipe
from gapfarm_worker.isolation import memory, supervision

def resident_mb(pid):
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    time.sleep(supervision._STALL_S)
    return 0

memory.resident_mb = resident_mb
reader, writer = os.pipe()
if (pid := os.fork()) == 0:
    time.sleep(0.3)
    os._exit(0)
os.close(writer)
control, held = Pipe()
print(supervision.supervise(pid, log_fd=reader, control=control, limit_mb=100).stalled)
"""


def test_a_stall_that_outlasts_the_job_is_noticed():
    """In its own process, since a supervisor kills all its descendants."""
    assert subprocess.check_output([sys.executable, "-c", STALL_IN_THE_LAST_LOOK]) == b"True\n"
