"""What `gapfarm fill` and `export` do around the core's filling."""
