"""The fork server: imports one runtime's libraries, then forks for each job.

The fork is the job's supervisor, and forks the job. So several jobs can run at once, and each
supervisor has only its own job's processes beneath it.

It never builds a model or touches CUDA, which does not survive a fork.
"""

import gc
import mmap
import os
import signal
import socket
import sys
from contextlib import suppress
from ctypes import c_double, sizeof
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

from gapfarm.models.runtimes import preload
from gapfarm_worker.isolation import child, processes
from gapfarm_worker.isolation.memory import Footprint, resident_mb
from gapfarm_worker.isolation.messages import FORK_REQUEST
from gapfarm_worker.isolation.supervision import supervise


def serve(runtime: str, also_import: list[str], worker: socket.socket) -> None:
    processes.die_with_parent()
    _import(runtime, also_import)
    footprint = _footprint()
    # From here a closed socket tells of the worker's death, in time to clear up after the job.
    processes.die_with_parent(False)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Supervisors then leave no zombies.
    worker.sendall(b"!")
    while True:
        request, sockets, _, _ = socket.recv_fds(worker, FORK_REQUEST.size, 2)
        if not request:
            break
        with Connection(sockets[0]) as channel, Connection(sockets[1]) as control:
            if os.fork() == 0:
                worker.close()
                [limit_mb] = FORK_REQUEST.unpack(request)
                _be_supervisor(channel, control, footprint, limit_mb)
    with suppress(ChildProcessError):
        os.wait()  # This lasts until the last supervisor has cleared up.


def _be_supervisor(
    channel: Connection, control: Connection, footprint: Footprint, limit_mb: float
) -> NoReturn:
    try:
        processes.die_with_parent()
        processes.adopt_orphans()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gpu_mb = c_double.from_buffer(mmap.mmap(-1, sizeof(c_double)))  # A fork shares this page.
        log_reader, log_writer = os.pipe()
        supervisor = os.getpid()
        if (pid := os.fork()) == 0:
            control.close()
            os.close(log_reader)
            child.run(child.JobContext(channel, footprint, gpu_mb), log_writer, supervisor)
        with suppress(ProcessLookupError):  # The child does the same, and either may be first.
            os.setpgid(pid, pid)
        channel.close()
        os.close(log_writer)
        _tell(control, pid)
        result = supervise(
            pid, log_fd=log_reader, control=control, limit_mb=limit_mb, gpu_mb=gpu_mb
        )
        _tell(control, result)
    finally:
        os._exit(0)


def _import(runtime: str, also_import: list[str]) -> None:
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # Frequent searches for garbage would add a third to the time.
    preload(runtime)
    for module in also_import:
        import_module(module)
    gc.freeze()  # A job's first collection would otherwise walk, and so copy, every object.
    gc.set_threshold(*usual)


def _footprint() -> Footprint:
    """The server needs psutil, and jobs inherit it, but no model is to be charged for it."""
    before_mb = resident_mb()
    import_module("psutil")
    return Footprint.of_this_process(surplus_mb=resident_mb() - before_mb)


def _tell(control: Connection, message: object) -> None:
    with suppress(ConnectionError):
        control.send(message)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2].split(","), worker=socket.socket(fileno=int(sys.argv[3])))
