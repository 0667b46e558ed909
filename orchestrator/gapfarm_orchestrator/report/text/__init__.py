"""A decision in words and tables, which the terminal and the report each lay out."""
