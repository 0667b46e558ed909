"""Makes a network's ONNX graph, and keeps it only if it answers as torch does.

A trace silently freezes whatever a network decides from its data, so the graph is tried on data
that it was not traced with.
"""

import hashlib
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gapfarm.errors import FarmError
from gapfarm.models.pypots.blueprint import Blueprint, Predictor, Samples
from gapfarm.models.pypots.graph import METADATA_KEY, Feeding, Graph, open_session
from gapfarm.models.pypots.library import torch
from gapfarm.models.pypots.tracing import Call
from gapfarm.models.runtimes import needs_worker_extra
from gapfarm.models.saving import NoGraph

with needs_worker_extra():
    import onnx

TOLERANCE = 1e-4
"""In z-units, and as a share of any estimate larger than one."""
_LARGEST_TENSOR = 2**16
"""A graph takes as many windows at once as keep each of its tensors within so many numbers."""


def export_graph(blueprint: Blueprint, module: Any, predict: Predictor) -> bytes:
    """`predict` is PyPOTS's own way from windows, through `module`, to their estimates."""
    module.requires_grad_(False)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            return _checked_graph(blueprint, module, predict)
    except (NoGraph, FarmError):
        raise
    except Exception as error:  # torch and ONNX Runtime have many kinds
        raise NoGraph("it has an operation that cannot be exported") from error


def _checked_graph(blueprint: Blueprint, module: Any, predict: Predictor) -> bytes:
    rng, batch = np.random.default_rng(0), blueprint.arguments["batch_size"]
    single = _call_of(module, predict, _made_up(blueprint, 1, rng)).rehearse()
    # In some networks a window's fill depends, however slightly, on the others in its batch.
    few = _made_up(blueprint, 3, rng)
    apart = np.array_equal(predict(few[[1, 0]])[0], predict(few[[1, 2]])[0])
    at_once = int(np.clip(_LARGEST_TENSOR // single.largest, 1, batch)) if apart else None
    call = _call_of(module, predict, _made_up(blueprint, at_once or 2, rng))
    traced = call.trace(single.drawn, any_batch=not apart)
    graph = _finished(traced, Feeding(at_once, single.drawn).metadata(blueprint))
    loaded = Graph(graph)
    for samples in (_made_up(blueprint, count, rng) for count in (1, 3, batch + 2)):
        if not _agree(loaded.predict(samples), predict(samples)):
            raise NoGraph("its graph does not give torch's answers on other data")
    return graph


def _agree(found: Samples, expected: Samples) -> bool:
    return found.shape == expected.shape and np.allclose(found, expected, TOLERANCE, TOLERANCE)


def _made_up(blueprint: Blueprint, count: int, rng: np.random.Generator) -> Samples:
    """Noisy waves with scattered gaps and outages. Of several windows, the first lacks a whole
    column and the last ends early."""
    steps, columns = blueprint.arguments["n_steps"], blueprint.arguments["n_features"]
    time = np.linspace(0, 1, steps)[:, None]
    cycles, phase, level, start = rng.random((4, count, 1, columns))
    samples = np.sin(30 * cycles * time + 7 * phase) + 4 * level - 2
    samples += rng.normal(0, 0.3, samples.shape)
    samples[(rng.random(samples.shape) < 0.1) | (np.abs(time - 2 * start) < 0.2)] = np.nan
    if count > 1:
        samples[0, :, 0] = samples[-1, -(steps // 3) :] = np.nan
    return samples.astype(np.float32)


def _call_of(module: Any, predict: Predictor, samples: Samples) -> Call:
    calls = []

    def keep(module: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> None:
        calls.append(Call(module, inputs[0], options))

    with module.register_forward_pre_hook(keep, with_kwargs=True):
        predict(samples)
    return calls[0]


def _finished(traced: bytes, metadata: str) -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "simplified.onnx")
        open_session(traced, simplified_to=str(path))
        model = onnx.load(path)
    # ONNX Runtime lists every set of operators that it knows, which an older one would refuse.
    standard = [each for each in model.opset_import if not each.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
    model.graph.ClearField("value_info")
    _share_constants(model.graph)
    model.metadata_props.add(key=METADATA_KEY, value=metadata)
    return model.SerializeToString()


def _share_constants(graph: Any) -> None:
    """A loop over a window's steps leaves a copy of some weights for each step."""
    firsts: dict[bytes, str] = {}
    names = {}
    for constant in graph.initializer:
        name, constant.name = constant.name, ""
        names[name] = firsts.setdefault(hashlib.sha256(constant.SerializeToString()).digest(), name)
        constant.name = name
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    kept = [constant for constant in graph.initializer if names[constant.name] == constant.name]
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
