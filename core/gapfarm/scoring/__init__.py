"""How far the fills are from the truth."""
