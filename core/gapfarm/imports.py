"""Keeps libraries out of a process that has no use for them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hidden(*modules: str) -> Iterator[None]:
    """Within, importing these fails, unless they are loaded already."""
    absent = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]  # None stops an import.
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


def is_frame(given: object) -> bool:
    """Whether it is a DataFrame. None exists until pandas has been imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.DataFrame)
