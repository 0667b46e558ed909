"""The report: one HTML page, and its figures and tables for publication."""
