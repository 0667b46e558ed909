"""Keeps libraries out of a process that has no use for them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder


@contextmanager
def refused(module: str) -> Iterator[None]:
    """Within, importing it fails, from compiled code too, unless it is loaded already."""

    class Refusal(MetaPathFinder):
        def find_spec(self, name: str, *where: object, **named: object) -> None:
            if name == module:
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, refusal := Refusal())
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)


def is_frame(given: object) -> bool:
    """Whether it is a DataFrame. None exists until pandas has been imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.DataFrame)
