"""Networks built on convolutions, over time or over a graph of the columns."""

import math

from gapfarm.models.interface import Params
from gapfarm.models.pypots.recipe import Recipe, window_over
from gapfarm.models.rules import EVEN_WIDTH, only

_SCINET = {"n_stacks": 1, "n_levels": 2, "n_groups": 1, "n_decoder_layers": 1, "d_hidden": 64}
_INCEPTION = {"n_layers": 2, "d_model": 64, "d_ffn": 64, "top_k": 3, "n_kernels": 3}


def _micn_kernels(steps: int, n_features: int) -> list[int]:
    """PyPOTS refuses a kernel longer than the number of columns, which is five at least."""
    return [4, 8] if n_features >= 8 else [2, 4]


def _micn_kernels_are_even(params: Params) -> str | None:
    odd = any(size % 2 for size in params.get("conv_kernel", ()))
    return "each of conv_kernel must be even" if odd else None


RECIPES = (
    Recipe(
        "TCN",
        {"n_levels": 2, "d_hidden": 64, "kernel_size": 3},
        cost=10,
        operations=("convolution",),
    ),
    Recipe(
        "ModernTCN",
        {
            "downsampling_ratio": 2,
            "ffn_ratio": 2,
            "num_blocks": [1, 1],
            "large_size": [13, 13],
            "small_size": [5, 5],
            "dims": [64, 64],
            "use_multi_scale": False,  # two stages fail with it
        },
        cost=33,
        operations=("convolution",),
        derived={"patch_size": window_over(12, at_least=2), "patch_stride": window_over(24)},
        multiple=lambda arguments: arguments["patch_stride"],
        has_dropout=False,
    ),
    *(
        Recipe(
            name,
            _SCINET,
            cost=cost,
            operations=("convolution",),
            multiple=lambda arguments: 2 ** arguments["n_levels"],  # each level halves the window
            rules=(only("n_stacks", 1, 2),),
        )
        for name, cost in (("SCINet", 82), ("RevIN_SCINet", 71))
    ),
    Recipe(
        "MICN",
        {"n_layers": 2, "d_model": 64},
        cost=27,
        operations=("convolution",),
        derived={"conv_kernel": _micn_kernels},
        multiple=lambda arguments: math.lcm(*arguments["conv_kernel"]),
        rules=(_micn_kernels_are_even, EVEN_WIDTH),
    ),
    Recipe("TimesNet", _INCEPTION, cost=84, operations=("convolution", "FFT"), rules=(EVEN_WIDTH,)),
    Recipe(
        "TimeMixerPP",
        {**_INCEPTION, "n_heads": 4},
        cost=1481,
        operations=("convolution", "FFT"),
        # It halves the window three times, and shares what is left among its heads.
        shortest=lambda params: 8 * params["n_heads"],
        multiple=lambda arguments: 8,
        rules=(EVEN_WIDTH,),
    ),
    Recipe(
        "TSLANet",
        {"n_layers": 2, "d_embedding": 64},
        cost=64,
        operations=("convolution", "FFT"),
        derived={"patch_size": window_over(12, at_least=2)},  # patches overlap by half
        gap_training=False,
        caveat="In PyPOTS 1.5 its output layer is never trained, so it does no better than Mean.",
    ),
    Recipe(
        "StemGNN",
        {"n_layers": 2, "n_stacks": 1, "d_model": 64},
        cost=215,
        operations=("LSTM", "FFT"),
        rules=(only("n_stacks", 1, 2),),
        caveat="It shares one graph across a batch, so a window's fill depends on the others.",
    ),
)
