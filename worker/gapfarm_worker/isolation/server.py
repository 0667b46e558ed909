"""The fork server: imports one runtime's libraries, then forks a process for each job.

It never builds a model or touches CUDA, which does not survive a fork.
"""

import gc
import mmap
import os
import socket
import sys
from contextlib import suppress
from ctypes import c_double, sizeof
from importlib import import_module
from multiprocessing.connection import Connection

from gapfarm.models.runtimes import preload
from gapfarm_worker.isolation import child, processes
from gapfarm_worker.isolation.memory import Footprint, resident_mb
from gapfarm_worker.isolation.messages import FORK_REQUEST
from gapfarm_worker.isolation.supervision import supervise


def serve(runtime: str, also_import: str, worker: socket.socket) -> None:
    processes.die_with_parent()
    _import(runtime, also_import)
    footprint = _footprint()
    # From here a closed socket tells of the worker's death, in time to clear up after the job.
    processes.die_with_parent(False)
    processes.adopt_orphans()
    gpu_mb = c_double.from_buffer(mmap.mmap(-1, sizeof(c_double)))  # A fork shares this page.
    worker.sendall(b"!")
    while True:
        request, sockets, _, _ = socket.recv_fds(worker, FORK_REQUEST.size, 2)
        if not request:
            return
        channel, control = Connection(sockets[0]), Connection(sockets[1])
        log_reader, log_writer = os.pipe()
        server = os.getpid()
        gpu_mb.value = 0
        if (pid := os.fork()) == 0:
            worker.close()
            control.close()
            os.close(log_reader)
            child.run(child.JobContext(channel, footprint, gpu_mb), log_writer, server)
        with suppress(ProcessLookupError):  # The child does the same, and either may be first.
            os.setpgid(pid, pid)
        channel.close()
        os.close(log_writer)
        _tell(control, pid)
        [limit_mb] = FORK_REQUEST.unpack(request)
        result = supervise(
            pid, log_fd=log_reader, control=control, limit_mb=limit_mb, gpu_mb=gpu_mb
        )
        _tell(control, result)
        control.close()
        os.close(log_reader)


def _import(runtime: str, also_import: str) -> None:
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # Frequent searches for garbage would add a third to the time.
    preload(runtime)
    import_module(also_import)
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
    serve(
        runtime=sys.argv[1], also_import=sys.argv[2], worker=socket.socket(fileno=int(sys.argv[3]))
    )
