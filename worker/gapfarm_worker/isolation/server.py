"""The fork server: imports one runtime's libraries, then forks a process for each job.

It never builds a model or touches CUDA, which does not survive a fork.
"""

import gc
import os
import socket
import struct
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

from gapfarm.models.runtimes import preload
from gapfarm_worker.isolation import child, processes
from gapfarm_worker.isolation.memory import Footprint
from gapfarm_worker.isolation.supervision import supervise

ORDER = struct.Struct("d")
"""A memory limit in MiB. With it come two sockets: the job's channel, and its leash."""


def serve(runtime: str, control: socket.socket) -> None:
    processes.die_with_parent()
    _import(runtime)
    # From here a closed socket tells of the worker's death, in time to clear up after the job.
    processes.die_with_parent(False)
    processes.adopt_orphans()
    footprint = Footprint.of_this_process()
    control.sendall(b"!")
    while True:
        order, sockets, _, _ = socket.recv_fds(control, ORDER.size, 2)
        if not order:
            return
        channel, leash = Connection(sockets[0]), Connection(sockets[1])
        log_reader, log_writer = os.pipe()
        server = os.getpid()
        if (pid := os.fork()) == 0:
            control.close()
            leash.close()
            os.close(log_reader)
            child.run(child.Context(channel, footprint), log_writer, server)
        with suppress(ProcessLookupError):  # the child does the same; either may be first
            os.setpgid(pid, pid)
        channel.close()
        os.close(log_writer)
        _tell(leash, pid)
        _tell(leash, supervise(pid, log_reader, leash, *ORDER.unpack(order)))
        leash.close()
        os.close(log_reader)


def _import(runtime: str) -> None:
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # frequent searches for garbage would add a third to the time
    preload(runtime)
    import_module("gapfarm_worker.trial.procedure")  # or every job would import it again
    gc.freeze()  # or a job's first collection would walk, and so copy, every imported object
    gc.set_threshold(*usual)


def _tell(leash: Connection, message: object) -> None:
    with suppress(ConnectionError):
        leash.send(message)


if __name__ == "__main__":
    serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
