"""Runs a network's ONNX graph, with neither torch nor PyPOTS."""

import json
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.errors import FarmError, InputError
from gapfarm.models.entry import MAX_WINDOW_STEPS
from gapfarm.models.interface import Imputation, Inputs
from gapfarm.models.pypots.windows import Blueprint, Samples

METADATA_KEY = "gapfarm"
DRAWS = "draws"
MEANS = "empirical_mean"
"""GRUD's input, and the only one that is taken over all the windows."""

_DAMAGED = "the bundle is damaged: its ONNX graph {}; export it again"
_NAMES_A_FILE = re.compile(rb"[\x00\x08]location")
"""ONNX lets a tensor's numbers lie in another file, which ONNX Runtime would then read. The path
always has the key "location", and protobuf writes a text's length just before it."""
_MOST_DRAWS = 2**23
_MOST_PADDING_STEPS = 1024
"""A window is padded to a length that its network can halve several times."""


def _latest_before(samples: Samples) -> NDArray[np.intp]:
    """For each cell, the latest earlier step at which its column has a value, or else 0."""
    steps = np.where(np.isnan(samples), 0, np.arange(samples.shape[1])[:, None])
    return np.maximum.accumulate(np.pad(steps[:, :-1], [(0, 0), (1, 0), (0, 0)]), axis=1)


def _last_values(samples: Samples) -> Samples:
    values = np.take_along_axis(np.nan_to_num(samples), _latest_before(samples), axis=1)
    values[:, 0] = 0
    return values


_FEEDS: dict[str, Callable[[Samples], NDArray[Any]]] = {
    "X": np.nan_to_num,
    "X_filledLOCF": np.nan_to_num,  # PyPOTS carries values forward only after writing zeros
    "missing_mask": np.isfinite,
    "deltas": lambda samples: np.arange(samples.shape[1])[:, None] - _latest_before(samples),
    "last_obs": _last_values,
}
"""What PyPOTS's data sets work out from the windows, by the names that its modules use."""


def is_fed(name: str) -> bool:
    return name == MEANS or name.rpartition(".")[2] in _FEEDS


def feed(name: str, samples: Samples) -> Samples:
    direction, _, kind = name.rpartition(".")
    return _FEEDS[kind](samples[:, ::-1] if direction == "backward" else samples).astype(np.float32)


@dataclass(frozen=True)
class Feeding:
    """How a graph takes its windows. It is kept in the graph's metadata, with the blueprint."""

    at_once: int | None
    """So many in each run. With None, a whole batch, since a window's fill depends on the rest."""
    draws: int
    """How many random integers the network takes for each batch."""

    def metadata(self, blueprint: Blueprint) -> str:
        return json.dumps({"blueprint": asdict(blueprint), "feeding": asdict(self)})


class Graph:
    def __init__(self, graph: bytes) -> None:
        if _NAMES_A_FILE.search(graph):
            raise InputError(_DAMAGED.format("refers to another file"))
        try:
            self._session = open_session(graph)
        except FarmError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other class
            raise InputError(
                f"ONNX Runtime cannot load the graph ({error}); "
                "install this gapfarm's requirements again, or export it again"
            ) from error
        try:
            about = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            self._blueprint = Blueprint(**about["blueprint"])
            self._feeding = Feeding(**about["feeding"])
            _check_sizes(self._blueprint, self._feeding)
        except (KeyError, RecursionError, TypeError, ValueError):
            raise InputError(_DAMAGED.format("does not say how it is to be fed")) from None

    def impute(self, target: Inputs) -> Imputation:
        return self._blueprint.impute(target, self.predict)

    def predict(self, samples: Samples) -> Samples:
        names = [each.name for each in self._session.get_inputs()]
        means = np.nansum(samples, axis=(0, 1)) / np.isfinite(samples).sum(axis=(0, 1)).clip(1)
        size, estimates = self._blueprint.arguments["batch_size"], []
        for batch, draws in zip(_parts(samples, size), self._draws(), strict=False):
            at_once = self._feeding.at_once or len(batch)
            for part in _parts(batch, at_once):
                full = np.resize(part, (at_once, *part.shape[1:]))
                shared = {DRAWS: draws, MEANS: np.tile(means, (at_once, 1)).astype(np.float32)}
                feeds = {
                    name: shared[name] if name in shared else feed(name, full) for name in names
                }
                estimates.append(self._session.run(None, feeds)[0][: len(part)])
        return np.concatenate(estimates)

    def _draws(self) -> Iterator[NDArray[np.int64]]:
        """The very integers that torch draws: both libraries have the same Mersenne Twister."""
        generator = np.random.RandomState(self._blueprint.seed % 2**32)
        generator.bytes(8)  # Torch's data loader takes these for a seed of its own.
        while True:
            yield generator.randint(2**32, size=self._feeding.draws, dtype=np.uint32).astype(
                np.int64
            )


def _check_sizes(blueprint: Blueprint, feeding: Feeding) -> None:
    """These numbers size the arrays that a graph is fed, so none may be more than `export` sets."""
    window, padded = blueprint.window_steps, blueprint.arguments["n_steps"]
    if not (
        1 <= window <= MAX_WINDOW_STEPS
        and window <= padded <= 2 * window + _MOST_PADDING_STEPS
        and (feeding.at_once or 1) * padded <= 3 * MAX_WINDOW_STEPS
        and 0 <= feeding.draws <= _MOST_DRAWS
    ):
        raise InputError(_DAMAGED.format("asks for inputs of an impossible size"))


def open_session(graph: bytes, *, simplified_to: str = "") -> Any:
    """A graph is simplified once, as it is exported, and only in ways that any processor runs."""
    # Its later releases would report each model, and an identifier of the machine, to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    check_runtime()
    import onnxruntime  # type: ignore[import-untyped]

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_BASIC if simplified_to else levels.ORT_DISABLE_ALL
    )
    options.optimized_model_filepath = simplified_to
    options.intra_op_num_threads = 1
    # Each of these holds on to memory, for a speed that so small a network does not need.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.load_model_format", "ONNX")  # and not its own
    options.log_severity_level = 4  # What goes wrong is raised too.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _parts(samples: Samples, size: int) -> list[Samples]:
    return [samples[first : first + size] for first in range(0, len(samples), size)]


# The releases of ONNX Runtime that abort on an Arm board with cores offline.
#
# An Orin Nano at 7 W has two of its six offline. pyproject.toml keeps those releases off such
# boards, so this is for one that has been installed since. Their abort would name no cause.

_ABORTING = ((1, 19), (1, 26))


def cores() -> tuple[str, str]:
    """Those that Linux has, and those that are online, such as "0-5" and "0-3"."""
    folder = Path("/sys/devices/system/cpu")
    try:
        return (folder / "present").read_text().strip(), (folder / "online").read_text().strip()
    except OSError:
        return "", ""


def check_runtime() -> None:
    """Raise FarmError where ONNX Runtime would abort."""
    present, online = cores()
    if present != online and (fault := offline_core_fault()):
        raise FarmError(fault)


def offline_core_fault() -> str | None:
    """What is wrong with the installed release, if it is one of those, and the way out."""
    from importlib import metadata

    if platform.machine() != "aarch64":
        return None
    try:
        version = metadata.version("onnxruntime")
    except metadata.PackageNotFoundError:  # It is a build under another name.
        return None
    if not _ABORTING[0] <= tuple(map(int, version.split(".")[:2])) <= _ABORTING[1]:
        return None
    sound = "==1.18.1" if sys.version_info < (3, 11) else ">=1.27"
    return (
        f"ONNX Runtime {version} aborts in a power mode that takes cores offline; "
        f'run pip install "onnxruntime{sound}"'
    )
