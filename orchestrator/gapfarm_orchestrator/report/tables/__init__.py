"""A decision as tables, which the terminal and the page each lay out."""
