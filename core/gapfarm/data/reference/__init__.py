"""Reanalysis or model data for a station's place, which informs a fill and is never scored."""
