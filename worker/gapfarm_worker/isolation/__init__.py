"""Each job has a subprocess, forked from a server that has already imported the libraries.

    worker (launcher.py) ── fork server, then a supervisor (server.py) ── the job (child.py)

A job's inputs and answer pass over its channel, directly between the worker and the subprocess.
The job's control socket leads from the worker to its supervisor, which kills the job once that
socket closes, be it on purpose or because the worker has died.
"""
