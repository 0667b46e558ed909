"""How far a model's fills are from the readings that were hidden from it.

`scores` has the errors of the model's own values, and `acceptance` the share of them that are close
enough to use. `delivered` judges what `fill` would write.
"""
