"""The search for better parameters, as farm jobs."""
