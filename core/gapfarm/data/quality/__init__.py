"""Quality control: finds the readings that a faulty sensor gave.

`checks` lists the checks and runs them. Each is a function that takes a station and its neighbours,
and returns the rows that it finds faulty. `marks` lets a user overrule them.
"""
