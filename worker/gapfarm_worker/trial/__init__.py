"""A model's trial: what happens inside the subprocess, and the checks on what comes out."""
