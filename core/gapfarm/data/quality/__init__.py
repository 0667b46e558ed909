"""Quality control: finds the readings that a faulty sensor gave.

`checks` lists the checks and runs them. Each is a function from a station and its neighbours to
the rows that it faults.
"""
