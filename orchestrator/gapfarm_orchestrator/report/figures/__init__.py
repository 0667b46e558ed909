"""Figures. Each is narrow enough for a phone, and none relies on colour alone."""
