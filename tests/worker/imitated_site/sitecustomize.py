"""Gives an imitated GPU to each job whose fork server has imported torch.

The file that IMITATED_CUDA_FAULTS names may hold words for the calls that are to fail there.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

_for_life = ExitStack()


def _plug_in():
    """A job's process is two forks from its server, and gets the GPU at the first."""
    if "torch" in sys.modules and "tests.imitated_cuda" not in sys.modules:
        from tests.imitated_cuda import imitated_cuda

        faults = Path(os.environ.get("IMITATED_CUDA_FAULTS", ""))
        _for_life.enter_context(
            imitated_cuda(faults.read_text().split() if faults.is_file() else ())
        )


os.register_at_fork(after_in_child=_plug_in)
