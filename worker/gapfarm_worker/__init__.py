"""The Celery worker: runs each job in a measured subprocess. Linux only."""
