"""Station records: reading them, checking them and putting them on a regular grid.

`loading` is the one way in. It has `reading` make a `Record` of a station's files, and `quality`
flag the faulty readings. `grid` then makes a `Series` of the record, which is what a model sees.
"""
