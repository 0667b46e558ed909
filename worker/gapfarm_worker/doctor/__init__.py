"""`python -m gapfarm_worker.doctor`: is this machine fit to be a worker?"""
