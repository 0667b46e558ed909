"""A private farm on loopback, whose workers know the toy models."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from gapfarm.models import catalogue
from tests.farm import Farm

CHECKOUT = Path(__file__).parents[1]


@contextmanager
def toy_farm(lease_s: float) -> Iterator[Farm]:
    with tempfile.TemporaryDirectory() as folder:
        _register_naps(Path(folder))
        paths = [folder, str(CHECKOUT), str(CHECKOUT / "tests" / "plugins")]
        with (
            patch("sys.path", [*sys.path, *paths]),
            patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)),
            Farm(Path(folder), lease_s, forks=False) as farm,
        ):
            catalogue._catalogue.cache_clear()
            yield farm


def _register_naps(folder: Path) -> None:
    (info := folder / "naps-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: naps\nVersion: 0\n")
    points = [f"Nap{number} = benchmarks.naps:Nap{number}" for number in range(40)]
    (info / "entry_points.txt").write_text("\n".join(["[gapfarm.models]", *points]))
