"""A fitted model as bytes, for the database and for bundles."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, runtime_checkable

import numpy as np

from gapfarm.arrays import pack, unpack
from gapfarm.errors import FarmError
from gapfarm.models.interface import Model

_GRAPH, _WHY_NO_GRAPH = "graph", "why_no_graph"


class NoGraph(Exception):
    """Why a network has no ONNX graph, as the end of a sentence."""


@runtime_checkable
class Exportable(Protocol):
    def onnx_graph(self) -> bytes:
        """An ONNX graph that has been seen to give the model's answers. Raises `NoGraph`."""


def to_bytes(model: Model, *, with_graph: bool = False) -> bytes | None:
    """The files that it saves, or None if it has nothing to keep."""
    with TemporaryDirectory() as folder:
        if not model.save(Path(folder)):
            return None
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return pack(
            *(np.frombuffer(path.read_bytes(), np.uint8) for path in paths),
            names=[path.relative_to(folder).as_posix() for path in paths],
            **(_graph_of(model) if with_graph and isinstance(model, Exportable) else {}),
        )


def _graph_of(model: Exportable) -> dict[str, object]:
    try:
        return {_GRAPH: np.frombuffer(model.onnx_graph(), np.uint8)}
    except (NoGraph, FarmError) as reason:  # The fit is worth keeping in any case.
        return {_WHY_NO_GRAPH: str(reason)}


def split_graph(saved: bytes) -> tuple[bytes, bytes | None, str | None]:
    """What was saved, without its graph; the graph; and why there is none, if one was tried."""
    arrays = unpack(saved)
    graph, reason = arrays.pop(_GRAPH, None), arrays.pop(_WHY_NO_GRAPH, None)
    if graph is not None:
        return pack(**arrays), graph.tobytes(), None
    return (saved, None, None) if reason is None else (pack(**arrays), None, reason.item())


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
