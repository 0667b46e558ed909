"""The price that tuning, racing and ranking share: the error that ten times the cost must save."""

DEFAULT_PRICE = 0.10
MAX_PRICE = 10
