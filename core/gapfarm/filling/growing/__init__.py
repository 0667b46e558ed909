"""Keeps a filled CSV file up to date with a logger's growing one. See docs/field.md.

On the way in, `following` finds the logger's files and reads what is new in them, `lines` tells
readings from headers and damage, and `recent` keeps the last weeks. Those are filled as any record
is.

On the way out, `rows` is the output's text, `settling` says which of its cells may still change,
and `journal` writes it so that a power cut loses nothing.

`appending` is one run.
"""
