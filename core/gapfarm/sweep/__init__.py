"""Sweep files: their keys, their presets and how they are read."""
