"""Filling a record's real gaps."""
