"""How one PyPOTS network is described, and how that becomes constructor arguments and an entry."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from gapfarm.models.entry import Entry, Operation, ParamRule, on_use
from gapfarm.models.interface import Params
from gapfarm.models.parameters import FURTHER, PROMISING, TRAINING, scaled, values_suit

Derivation: TypeAlias = Callable[[int, int], Any]
"""An argument's value, from the steps in a window and the number of columns."""

MIN_WINDOW_STEPS = 2

_TRAINING = {"epochs": 50, "batch_size": 32}

_CAPACITY = frozenset(
    """
    n_layers n_encoder_layers n_decoder_layers n_hidden_layers n_residual_layers n_levels n_stacks
    n_blocks n_heads n_temporal_heads n_kernels n_channels n_embeddings n_fod d_model d_ffn d_k d_v
    d_hidden d_feature_encode d_temporal_decoder_hidden d_dynamic d_block_hidden d_residual_hidden
    d_embedding d_input_embed d_learnable_embed d_proj d_time_embedding d_feature_embedding
    d_diffusion_embedding rnn_hidden_size hidden_size embed_size latent_size step_channels ffn_ratio
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Recipe:
    name: str
    """The name of its class in PyPOTS."""
    params: Params
    _: KW_ONLY
    cost: float
    operations: tuple[Operation, ...] = ()
    derived: Mapping[str, Derivation] = field(default_factory=dict)
    """Arguments that follow the data's shape, unless the user sets them."""
    shortest: Callable[[Params], int] = lambda params: 8
    """A window with fewer steps is padded with NaN: many networks halve it three times."""
    multiple: Callable[[Params], int] = lambda arguments: 1
    """It is padded further, to a multiple of this many steps."""
    fixed: tuple[str, ...] = ()
    """Capacity parameters that are not searched, because only one value works."""
    has_dropout: bool = True
    batch_loader: bool = True
    """Whether `training.load_by_batch` leaves its output as it is."""
    gap_training: bool = True
    """Whether it learns from cells that its data set hides, as `training.train_on_gaps` needs."""
    rules: tuple[ParamRule, ...] = ()
    adapter: str = "Network"
    """Its class in `network.py`."""
    caveat: str | None = None

    def arguments(self, params: Params, window_steps: int, n_features: int) -> dict[str, Any]:
        steps = max(window_steps, self.shortest(params))
        derived = {name: derive(steps, n_features) for name, derive in self.derived.items()}
        arguments = {**derived, **params}
        steps += -steps % self.multiple(arguments)
        return {"n_steps": steps, "n_features": n_features, **arguments}

    def entry(self, family: str) -> Entry:
        # A parameter, because it changes the cost: every result then records it.
        loader = {"batch_loader": True} if self.batch_loader else {}
        params = {**self.params, **_TRAINING, **loader}
        # Typical values, from which the kind of value that each parameter takes is read.
        optional = {name: derive(96, 8) for name, derive in self.derived.items()}
        optional |= {"learning_rate": 1e-3} | ({"dropout": 0.0} if self.has_dropout else {})
        optional |= {"gap_training": 0.0} if self.gap_training else {}
        return Entry(
            name=self.name,
            family=family,
            groups=("edge46", "networks"),
            runtime="pypots",
            factory=on_use(f"gapfarm.models.pypots.network:{self.adapter}", self),
            params=params,
            optional=frozenset(optional),
            space=scaled(params, _CAPACITY.difference(self.fixed)) | TRAINING,
            further_space={
                name: axis for name, axis in FURTHER.items() if name in optional | params
            },
            promising=PROMISING,
            checkpoints=True,
            rules=(values_suit(optional | params), *self.rules),
            warm_up={"epochs": 1},
            min_window_steps=MIN_WINDOW_STEPS,
            uses_gpu=True,
            operations=self.operations,
            transfers=True,
            cost=self.cost,
            caveat=self.caveat,
        )


def window_over(parts: int, at_least: int = 1) -> Derivation:
    """A length that stays the same share of the window, and so the same duration at any step."""
    return lambda steps, n_features: max(at_least, steps // parts)


def trend_window(steps: int, n_features: int) -> int:
    """A quarter of the window, made odd: an even moving average comes out one step short."""
    return steps // 4 | 1
