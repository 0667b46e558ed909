"""The models that fill gaps.

Start with `interface.py`, which says what a model is given and must answer. `catalogue.py` lists
every model as an `Entry`, without importing any. Each folder holds one model or one family, but for
`plausible/`, which works on any model's answer.
"""
