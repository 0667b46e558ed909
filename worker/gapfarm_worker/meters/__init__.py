"""Power meters, their sampling, and the way from samples to joules."""
