"""Makes a PyPOTS imputer of a user's torch module, so that it is trained as the built-in ones are.

Their loop hides a fifth of each window's readings, and minimises the absolute error on those and
on the rest. Gap training, checkpoints, saving and the ONNX export all come with it.
"""

from inspect import signature
from typing import Any

from gapfarm.errors import InputError
from gapfarm.models.interface import Params, Setup
from gapfarm.models.own.file import SHAPE_NAMES, ModelFile
from gapfarm.models.pypots.library import Adam, imputer_class, silence, torch
from gapfarm.models.pypots.network import Network
from gapfarm.models.pypots.recipe import Recipe
from gapfarm.models.pypots.windows import Blueprint

_DLinear = imputer_class("DLinear")


class OwnNetwork(Network):
    def __init__(self, file: ModelFile, make: Any, params: Params, setup: Setup) -> None:
        super().__init__(Recipe(file.name, {}, cost=file.entry.cost), params, setup)
        self._make, self._defaults, self._parameters = make, file.entry.params, file.entry.accepts

    def _construct(self, blueprint: Blueprint, device: str | None = None) -> Any:
        arguments = blueprint.arguments
        module = self._make(**self._keywords(arguments))
        _check(module, arguments["n_steps"], arguments["n_features"])
        with silence():
            return _Imputer(module, arguments, device or self.setup.device)

    def _keywords(self, arguments: Params) -> dict[str, Any]:
        """The sizes that the constructor asks for, and the parameters that differ from its own."""
        keywords = {}
        for name in signature(self._make).parameters:
            size = next((size for size, names in SHAPE_NAMES.items() if name in names), None)
            if size and name not in self._parameters:
                keywords[name] = arguments[size]
            elif name in arguments and arguments[name] != self._defaults.get(name):
                keywords[name] = arguments[name]
        return keywords


def _check(module: Any, steps: int, columns: int) -> None:
    """A shape that merely broadcasts would train without a word. This also sizes lazy layers."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"Network must be a torch.nn.Module, not {type(module).__name__}")
    windows = torch.zeros(2, steps, columns)
    with torch.no_grad():
        answer = module.eval()(windows, torch.ones_like(windows))
    found = tuple(answer.shape) if torch.is_tensor(answer) else type(answer).__name__
    if found != tuple(windows.shape):
        raise InputError(
            f"given windows of shape {tuple(windows.shape)}, Network must return that shape, "
            f"and gave {found}"
        )


class _Core(torch.nn.Module):
    """Speaks PyPOTS's dictionaries for the user's module."""

    def __init__(self, network: Any, loss: Any) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, inputs: dict[str, Any], calc_criterion: bool = False) -> dict[str, Any]:
        windows, mask = inputs["X"], inputs["missing_mask"]
        estimates = self.network(windows.clone(), mask.clone())  # It may write to either.
        results = {"imputation": mask * windows + (1 - mask) * estimates}
        if calc_criterion:
            truth, hidden = inputs["X_ori"], inputs["indicating_mask"]
            results["loss"], *_ = self.loss(estimates, truth, mask, hidden)
        return results


class _Imputer(_DLinear):  # type: ignore[misc, valid-type]
    """PyPOTS's plainest imputer, with another module in the place of its own."""

    def __init__(self, network: Any, arguments: Params, device: str) -> None:
        training = {name: arguments[name] for name in ("epochs", "batch_size")}
        super().__init__(1, 1, 1, d_model=1, device=device, **training)
        self.model: Any = _Core(network, self.model.training_loss)
        self._send_model_to_given_device()
        self._print_model_size()
        self.optimizer = Adam(lr=arguments.get("learning_rate", 1e-3))
        self.optimizer.init_optimizer(self.model.parameters())
