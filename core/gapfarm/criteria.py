"""What models are compared on, and the price that tuning, racing and ranking share."""

DEFAULT_PRICE = 0.10
"""The share of the error that ten times the cost must save."""
MAX_PRICE = 10
