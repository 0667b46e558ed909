"""The worker: it takes jobs from a farm, and runs each in a measured subprocess. Linux only.

`service/` takes a job, `execution/` runs and scores it, `measurement/` finds what it cost,
`hardware/` reads the board, and `isolation/` gives the job its own process.
"""
