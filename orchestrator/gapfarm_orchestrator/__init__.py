"""The command line, planning, tuning and reports."""
