"""A decision in plain sentences, for the terminal, the page and Python alike."""
