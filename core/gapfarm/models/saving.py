"""A fitted model as bytes, for the database and for bundles."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gapfarm.arrays import pack, unpack
from gapfarm.models.interface import Model


def to_bytes(model: Model) -> bytes | None:
    """The files that it saves, or None if it has nothing to keep."""
    with TemporaryDirectory() as folder:
        if not model.save(Path(folder)):
            return None
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return pack(
            *(np.frombuffer(path.read_bytes(), np.uint8) for path in paths),
            names=[path.relative_to(folder).as_posix() for path in paths],
        )


def restore(model: Model, saved: bytes) -> None:
    arrays = unpack(saved)
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for index, relative in enumerate(arrays["names"].tolist()):
            path = (folder / relative).resolve()
            if not path.is_relative_to(folder):
                raise ValueError(f'the saved file "{relative}" lies outside its folder')
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(arrays[f"arr_{index}"].tobytes())
        model.load(folder)


def write_temporary_file() -> None:
    """Raises where no model could be saved or restored."""
    with TemporaryDirectory() as folder:
        Path(folder, "probe").write_bytes(bytes(2**16))
