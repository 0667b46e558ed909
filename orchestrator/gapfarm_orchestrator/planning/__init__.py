"""The jobs that a sweep wants, given its results so far."""
