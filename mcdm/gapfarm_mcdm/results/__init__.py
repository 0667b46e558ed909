"""From the results table to what is ranked: the rows, their costs, and their errors by gap."""
