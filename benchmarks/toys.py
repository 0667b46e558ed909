"""A private farm on loopback, whose workers know the tests' toy models."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.farm import Farm

PLUGINS = str(Path(__file__).parents[1] / "tests" / "plugins")


@contextmanager
def toy_farm(lease_s: float) -> Iterator[Farm]:
    sys.path.append(PLUGINS)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PLUGINS, os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder, Farm(Path(folder), lease_s) as farm:
        yield farm
