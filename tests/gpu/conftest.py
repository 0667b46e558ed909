"""`make test-gpu`: a real GPU, with the real sensors of this machine and no server."""

from contextlib import contextmanager

import pytest

from gapfarm.settings import Settings
from gapfarm_worker.execution.runner import JobRunner

SYSFS = Settings.from_env().sysfs_root  # Each test's own environment hides the board.


@pytest.fixture(scope="module")
def gpu_runner(toys):
    """Makes a runner. A Jetson whose CUDA does not work fails here, and is not skipped."""

    @contextmanager
    def make(**options):
        with JobRunner(SYSFS, **options) as runner:
            if runner.machine.gpu is None:
                pytest.skip("torch finds no GPU")
            yield runner

    return make
