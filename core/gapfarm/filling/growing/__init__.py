"""Keeps a filled CSV file up to date with a logger's growing one. See docs/field.md.

`rotation` finds what is new in the logger's files, `lines` tells their readings from headers and
damage, and `recent` keeps the last weeks of them, which are filled as any record is. `settling`
says which cells may still change, `rows` merges them with those of earlier runs, and `journal`
writes them so that a power cut loses nothing. `appending` is one run.
"""
