"""How much of a ranking is luck: intervals, ties, and the repeats that would settle them."""
