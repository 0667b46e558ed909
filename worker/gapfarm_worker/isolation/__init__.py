"""One subprocess a job, forked from a server that has already imported the libraries.

    worker (launcher.py) ── fork server (server.py, supervision.py) ── job (child.py)

The job's inputs and result pass directly between worker and job: the server never holds them.
"""
