"""The artificial gaps on which models are scored.

A `scenario` says what kind of gaps to make, `drawing` places them at random among a series'
readings, and the `mask` that results says which cells are hidden from the model.
"""
