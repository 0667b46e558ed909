"""The adapter that makes a `Model` of each of PyPOTS's neural networks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats, pack, unpack
from gapfarm.durations import format_duration
from gapfarm.errors import InputError
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.models.pypots import windows
from gapfarm.models.pypots.library import Adam, imputer_class, seeded, silence, torch
from gapfarm.models.pypots.recipe import MIN_WINDOW_STEPS, Recipe
from gapfarm.models.pypots.training import fit_fully, load_by_batch, train_on_gaps
from gapfarm.models.pypots.windows import Blueprint, Samples, layout_of

_BLUEPRINT_FILE, _WEIGHTS_FILE = "network.json", "weights.npz"


class Network(Model):
    optimisers: tuple[str, ...] = ("optimizer",)
    """The constructor's arguments that take an optimiser."""

    def __init__(self, recipe: Recipe, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._recipe = recipe
        self._ready: tuple[Blueprint, Any] | None = None
        self._earlier: dict[int, Any] = {}

    def fit(self, train: Inputs) -> None:
        self._ready = None
        blueprint = self._blueprint(train)
        stride = windows.steps_in(self.setup.stride_s, train.step_s)
        samples = windows.sliding(train.features, blueprint.window_steps, stride)
        with seeded(blueprint.seed):
            imputer = self._construct(blueprint)
            if self.params.get("batch_loader"):
                load_by_batch(imputer)
            if rate := self.params.get("gap_training"):
                train_on_gaps(imputer, rate, train.variables)
            train_set = {"X": blueprint.as_fed(samples)}
            self._earlier = fit_fully(imputer, train_set, self.setup.checkpoints)
        self._ready = blueprint, imputer

    def impute(self, target: Inputs) -> Imputation:
        blueprint, imputer = self._fitted()
        return blueprint.impute(target, partial(self._seeded_predict, imputer))

    def impute_earlier(self, target: Inputs) -> dict[int, Floats]:
        imputer, found = self._fitted()[1], {}
        for epochs, weights in self._earlier.items():
            imputer.model.load_state_dict(weights)
            found[epochs] = self.impute(target).values
            imputer.model.load_state_dict(imputer.best_model_dict)
        return found

    @property
    def n_parameters(self) -> int | None:
        return self._ready[1].num_params if self._ready else None

    def save(self, folder: Path) -> bool:
        blueprint, imputer = self._fitted()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _BLUEPRINT_FILE).write_text(json.dumps(asdict(blueprint)), encoding="utf-8")
        (folder / _WEIGHTS_FILE).write_bytes(pack(**self._state(imputer)))
        return True

    def load(self, folder: Path) -> None:
        blueprint = Blueprint(**json.loads((folder / _BLUEPRINT_FILE).read_bytes()))
        if blueprint.name != self._recipe.name:
            raise InputError(f"{folder} holds a saved {blueprint.name}, not {self._recipe.name}")
        with seeded(blueprint.seed):
            imputer = self._construct(blueprint)
        self._restore(imputer, unpack((folder / _WEIGHTS_FILE).read_bytes()))
        self._ready = blueprint, imputer

    def onnx_graph(self) -> bytes:
        from gapfarm.models.pypots.exporting import export_graph

        blueprint, imputer = self._fitted()
        with seeded(blueprint.seed):
            on_cpu = self._construct(blueprint, "cpu")
        self._restore(on_cpu, self._state(imputer))
        return export_graph(blueprint, on_cpu.model, partial(self._seeded_predict, on_cpu))

    def _seeded_predict(self, imputer: Any, samples: Samples) -> Floats:
        with seeded(self._fitted()[0].seed):
            return self._predict(imputer, samples)

    def _predict(self, imputer: Any, samples: Samples) -> Floats:
        return imputer.impute({"X": samples})

    def _state(self, imputer: Any) -> dict[str, NDArray[Any]]:
        return {name: value.cpu().numpy() for name, value in imputer.model.state_dict().items()}

    def _restore(self, imputer: Any, state: dict[str, NDArray[Any]]) -> None:
        # Strict, unlike PyPOTS's load(), which accepts a file with no weights in it.
        imputer.model.load_state_dict({name: torch.tensor(value) for name, value in state.items()})

    def _fitted(self) -> tuple[Blueprint, Any]:
        if self._ready is None:  # PyPOTS would go on, with random weights
            raise RuntimeError(f"{self._recipe.name} has been neither fitted nor loaded")
        return self._ready

    def _blueprint(self, train: Inputs) -> Blueprint:
        name, steps = self._recipe.name, windows.steps_in(self.setup.window_s, train.step_s)
        if steps < MIN_WINDOW_STEPS:
            raise InputError(
                f"{name} needs {MIN_WINDOW_STEPS} or more steps in a window, and this record has "
                f"one every {format_duration(train.step_s)}; use a window longer than "
                f"{format_duration(self.setup.window_s)}"
            )
        arguments = self._recipe.arguments(self.params, steps, train.features.shape[1])
        return Blueprint(name, arguments, self.setup.seed, steps, layout_of(train))

    def _construct(self, blueprint: Blueprint, device: str | None = None) -> Any:
        arguments = dict(blueprint.arguments)
        arguments.pop("batch_loader", None)
        arguments.pop("gap_training", None)
        if rate := arguments.pop("learning_rate", None):
            arguments |= {name: Adam(lr=rate) for name in self.optimisers}
        with silence():
            return imputer_class(blueprint.name)(**arguments, device=device or self.setup.device)


# The networks that the plain adapter would get wrong.


class SamplingNetwork(Network):
    """Answers with windows × samples × steps × columns, and by default one sample."""

    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        return super()._predict(imputer, samples).mean(axis=1)


class Adversarial(Network):
    optimisers = ("G_optimizer", "D_optimizer")


class CSAI(Network):
    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        # It would go on hiding observed cells as in training, and it insists on an `X_ori`.
        imputer.replacement_probabilities = np.zeros(samples.shape[2])
        return imputer.impute({"X": samples, "X_ori": samples})

    def _state(self, imputer: Any) -> dict[str, NDArray[Any]]:
        # Each column's usual time between observations is learnt, but is not among the weights.
        return {**super()._state(imputer), "intervals": np.array([*imputer.intervals.values()])}

    def _restore(self, imputer: Any, state: dict[str, NDArray[Any]]) -> None:
        imputer.intervals = dict(enumerate(state.pop("intervals")))
        super()._restore(imputer, state)


class Koopa(Network):
    """It refuses to run without the frequency mask of its fit, which is not among the weights."""

    def fit(self, train: Inputs) -> None:
        with self._repeatable_solver():
            super().fit(train)

    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        with self._repeatable_solver():
            return super()._predict(imputer, samples)

    @contextmanager
    def _repeatable_solver(self) -> Iterator[None]:
        """On the CPU, torch's default least squares rounds differently from call to call.

        Training makes more of the difference. The solver by SVD has the same solution, and repeats.
        """
        default = torch.linalg.lstsq
        if self.setup.device == "cpu":
            torch.linalg.lstsq = partial(default, driver="gelsd")
        try:
            yield
        finally:
            torch.linalg.lstsq = default

    def _state(self, imputer: Any) -> dict[str, NDArray[Any]]:
        mask = imputer.model.backbone.mask_spectrum
        return {**super()._state(imputer), "mask_spectrum": mask.cpu().numpy()}

    def _restore(self, imputer: Any, state: dict[str, NDArray[Any]]) -> None:
        imputer.model.backbone.mask_spectrum = torch.tensor(state.pop("mask_spectrum"))
        super()._restore(imputer, state)
