"""From a claimed job to the result of its attempt."""
