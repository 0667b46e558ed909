"""Turns results into a decision."""
