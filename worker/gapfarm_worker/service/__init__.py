"""The worker as a member of the farm: joining, heartbeats, and taking jobs from the queue."""
