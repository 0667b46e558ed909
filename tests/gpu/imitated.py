"""Runs the GPU tests' own code without a GPU, on a made-up Orin Nano. It proves nothing of CUDA.

python -m tests.gpu.imitated [OPTIONS OF PYTEST]
"""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.worker.boards import IMITATED_SITE, following_the_load, orin_nano

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        board = orin_nano(Path(folder))
        os.environ["GAPFARM_SYSFS_ROOT"] = str(board.sys)
        sys.path.insert(0, str(IMITATED_SITE))  # Fork servers get this path.
        with following_the_load(board.sys, 2):
            sys.exit(pytest.main(["-m", "gpu", str(Path(__file__).parent), *sys.argv[1:]]))
