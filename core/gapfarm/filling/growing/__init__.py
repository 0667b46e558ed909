"""Keeps a filled CSV file up to date with a logger's growing one. See docs/field.md.

On the way in, `rotation` finds the logger's files, `following` reads what is new in them, `lines`
tells readings from headers and damage, and `recent` keeps the last weeks. Those are filled as any
record is, with `learning` for a sensor that is long down.

On the way out, `settling` says which cells may still change, `rows` is the output's text, `merging`
says what may replace what, and `journal` writes it so that a power cut loses nothing.

`appending` is one run.
"""
