"""The database and the broker, through which all the machines of a farm work together.

Start with `tables.py`. `links.py` turns a sweep's plan into jobs, `scheduling.py` picks the next
one, `queue.py` gives it to a worker and stores its result, and `queries.py` reads for display.
"""
