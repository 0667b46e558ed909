"""The catalogue entries of the edge paper's 46 models.

Each of the 41 networks is one `Recipe`, at the paper's compact configuration.
"""

import math

from gapfarm.models.entry import Entry, on_use
from gapfarm.models.interface import Params
from gapfarm.models.parameters import (
    EVEN_WIDTH,
    at_least,
    divides,
    equal,
    even,
    only,
    scaled,
    values_suit,
    width_is_heads_times_keys,
)
from gapfarm.models.pypots.recipe import Recipe, trend_window, window_over

# Networks built on attention.

_ENCODER = {"n_layers": 2, "d_model": 64, "n_heads": 4, "d_ffn": 128}
_KEYED = {**_ENCODER, "d_k": 16, "d_v": 16}
_WIDTH_RULES = (divides("n_heads", "d_model"), EVEN_WIDTH)
_KEYED_RULES = (width_is_heads_times_keys, EVEN_WIDTH)


def _heads_divide_embeddings(params: Params) -> str | None:
    if (params["d_input_embed"] + params["d_learnable_embed"]) % params["n_temporal_heads"]:
        return "n_temporal_heads does not divide d_input_embed + d_learnable_embed"
    return None


_TRANSFORMER = (
    Recipe("SAITS", _KEYED, cost=27, rules=_KEYED_RULES),
    Recipe("Transformer", _KEYED, cost=12, rules=_KEYED_RULES),
    Recipe("iTransformer", _KEYED, cost=4, rules=_KEYED_RULES),
    Recipe(
        "PatchTST",
        {**_KEYED, "dropout": 0.0, "attn_dropout": 0.0},
        cost=65,
        derived={"patch_size": window_over(6, at_least=2), "patch_stride": window_over(12)},
        rules=_KEYED_RULES,
    ),
    Recipe(
        "Informer",
        {**_ENCODER, "factor": 3},
        cost=24,
        operations=("convolution",),
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "Autoformer",
        {**_ENCODER, "factor": 3},
        cost=25,
        operations=("convolution", "FFT"),
        derived={"moving_avg_window_size": trend_window},
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "FEDformer",
        {**_ENCODER, "n_heads": 8},
        cost=14,
        operations=("convolution", "FFT"),
        derived={"moving_avg_window_size": trend_window},
        fixed=("n_heads",),
        rules=(only("n_heads", 8), *_WIDTH_RULES),  # its Fourier block is written for eight heads
    ),
    Recipe(
        "ETSformer",
        {
            "n_encoder_layers": 2,
            "n_decoder_layers": 2,
            "d_model": 64,
            "n_heads": 4,
            "d_ffn": 128,
            "top_k": 3,
        },
        cost=27,
        operations=("FFT",),
        rules=(equal("n_encoder_layers", "n_decoder_layers"), *_WIDTH_RULES),
    ),
    Recipe(
        "Reformer",
        {**_ENCODER, "bucket_size": 4, "n_hashes": 4, "causal": False},
        cost=49,
        multiple=lambda arguments: 2 * arguments["bucket_size"],  # hashing pairs its buckets
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "NonstationaryTransformer",
        {**_ENCODER, "d_projector_hidden": [64, 64], "n_projector_hidden_layers": 2},
        cost=21,
        operations=("convolution",),
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "Pyraformer",
        {**_ENCODER, "inner_size": 3},
        cost=40,
        operations=("convolution",),
        # Each level shrinks the window by this factor, and batch norm needs two steps at the top.
        derived={"window_size": lambda steps, n_features: [4, 4] if steps >= 32 else [2, 2]},
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "Crossformer",
        {**_ENCODER, "factor": 3, "win_size": 2},
        cost=77,
        derived={"seg_len": window_over(8)},
        multiple=lambda arguments: arguments["seg_len"],
        rules=_WIDTH_RULES,
    ),
    Recipe(
        "ImputeFormer",
        {
            "n_layers": 2,
            "d_input_embed": 32,
            "d_learnable_embed": 32,
            "d_proj": 8,
            "d_ffn": 128,
            "n_temporal_heads": 4,
        },
        cost=162,
        rules=(_heads_divide_embeddings,),
    ),
    Recipe("HELIX", {"n_layers": 2, "d_model": 64, "n_heads": 4}, cost=643, rules=_WIDTH_RULES),
)


# Networks that step through a window.

_RNN = {"rnn_hidden_size": 64}

_RECURRENT = (
    Recipe("BRITS", _RNN, cost=114, has_dropout=False, gap_training=False),
    Recipe("MRNN", _RNN, cost=116, operations=("LSTM",), has_dropout=False, gap_training=False),
    Recipe(
        "GRUD",
        _RNN,
        cost=21,
        has_dropout=False,
        gap_training=False,
        caveat="In PyPOTS 1.5 its carried-forward input holds zeros, not the last observations.",
    ),
    Recipe(
        "CSAI",
        {
            **_RNN,
            "imputation_weight": 0.3,
            "consistency_weight": 0.1,
            "removal_percent": 0.1,  # a fraction, despite its name
            "increase_factor": 0.1,
            "step_channels": 32,
        },
        cost=69,
        operations=("convolution",),
        has_dropout=False,
        gap_training=False,
        rules=(even("step_channels"),),
        adapter="CSAI",
    ),
    Recipe(
        "SegRNN",
        {"d_model": 64, "dropout": 0.0},
        cost=8,
        operations=("LSTM",),
        derived={"seg_len": window_over(4)},
        multiple=lambda arguments: arguments["seg_len"],
        rules=(EVEN_WIDTH,),
    ),
    Recipe("TKAN", {"n_layers": 2, "d_hidden": 64}, cost=88),
)


# Networks built on convolutions, over time or over a graph of the columns.

_SCINET = {"n_stacks": 1, "n_levels": 2, "n_groups": 1, "n_decoder_layers": 1, "d_hidden": 64}
_INCEPTION = {"n_layers": 2, "d_model": 64, "d_ffn": 64, "top_k": 3, "n_kernels": 3}


def _micn_kernels(steps: int, n_features: int) -> list[int]:
    """PyPOTS refuses a kernel longer than the number of columns, which is five at least."""
    return [4, 8] if n_features >= 8 else [2, 4]


def _micn_kernels_are_even(params: Params) -> str | None:
    odd = any(size % 2 for size in params.get("conv_kernel", ()))
    return "each of conv_kernel must be even" if odd else None


_CONVOLUTIONAL = (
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


# Networks made of linear layers, in time or in frequency.

_MLP = (
    Recipe(
        "FITS",
        {},
        cost=2,
        operations=("FFT",),
        derived={"cut_freq": window_over(4)},  # the lower half of the window's frequencies
        multiple=lambda arguments: 2,  # its inverse FFT assumes an even length
        has_dropout=False,
    ),
    Recipe(
        "DLinear",
        {"d_model": 64},
        cost=3,
        derived={"moving_avg_window_size": trend_window},
        has_dropout=False,
    ),
    Recipe(
        "TiDE",
        {
            "n_layers": 2,
            "d_model": 64,
            "d_hidden": 64,
            "d_feature_encode": 8,
            "d_temporal_decoder_hidden": 64,
        },
        cost=4,
    ),
    Recipe("TEFN", {"n_fod": 2}, cost=6, has_dropout=False),
    Recipe(
        "FreTS",
        {"embed_size": 64, "hidden_size": 64},
        cost=130,
        operations=("FFT",),
        has_dropout=False,
    ),
    Recipe(
        "FiLM",
        {"window_size": [64], "multiscale": [1, 2], "modes1": 32, "d_model": 64},
        cost=313,
        operations=("FFT",),
    ),
    Recipe(
        "Koopa",
        {"d_dynamic": 64, "d_hidden": 64, "n_hidden_layers": 2, "n_blocks": 2},
        cost=10,
        operations=("FFT", "least squares"),
        derived={"n_seg_steps": window_over(4)},
        multiple=lambda arguments: 2,  # its inverse FFT assumes an even length
        has_dropout=False,
        rules=(at_least("n_hidden_layers", 2),),  # asked for one, it builds two
        adapter="Koopa",
        batch_loader=False,
        caveat="In PyPOTS 1.5 the frequency mask that it learns never reaches its filter.",
    ),
    Recipe(
        "TimeMixer",
        {"n_layers": 2, "d_model": 64, "d_ffn": 128, "top_k": 3},
        cost=56,
        operations=("convolution",),
        multiple=lambda arguments: 8,  # it halves the window three times
        rules=(EVEN_WIDTH,),
    ),
)


# Adversarial, variational and diffusion models.

_GENERATIVE = (
    Recipe(
        "USGAN",
        {"rnn_hidden_size": 64},
        cost=155,
        operations=("LSTM",),
        gap_training=False,
        adapter="Adversarial",
    ),
    Recipe(
        "GPVAE",
        {"latent_size": 16},
        cost=70,
        operations=("convolution", "Cholesky"),
        has_dropout=False,
        gap_training=False,
        adapter="SamplingNetwork",
    ),
    Recipe(
        "TOTEM",
        {
            "d_block_hidden": 64,
            "n_residual_layers": 2,
            "d_residual_hidden": 64,
            "d_embedding": 64,
            "n_embeddings": 64,
        },
        cost=87,
        operations=("convolution",),
        multiple=lambda arguments: 4,  # four steps make a token
        has_dropout=False,
    ),
    Recipe(
        "CSDI",
        {
            "n_layers": 2,
            "n_heads": 4,
            "n_channels": 64,
            "d_time_embedding": 64,
            "d_feature_embedding": 16,
            "d_diffusion_embedding": 64,
        },
        cost=318,
        operations=("convolution",),
        batch_loader=False,  # its data set handles one window at a time
        has_dropout=False,
        gap_training=False,
        rules=(
            divides("n_heads", "n_channels"),
            even("d_time_embedding"),
            even("d_diffusion_embedding"),
        ),
        adapter="SamplingNetwork",
        caveat="Its fill is one random draw, and is far off until it has trained for many epochs.",
    ),
)


# The five models that are not networks, and then all 46 as entries.

RECIPES = {
    "transformer": _TRANSFORMER,
    "recurrent": _RECURRENT,
    "convolutional": _CONVOLUTIONAL,
    "mlp": _MLP,
    "generative": _GENERATIVE,
}

_NAIVE: dict[str, Params] = {
    "Mean": {},
    "Median": {},
    "Lerp": {},
    "LOCF": {"first_step_imputation": "backward"},  # the default writes zeros into a leading gap
}
_LOCF_RULES = (only("first_step_imputation", "backward", "median", "zero"),)

_TRMF: Params = {"K": 4, "max_iter": 1000} | dict.fromkeys(
    ("lambda_f", "lambda_x", "lambda_w", "alpha", "eta"), 1.0
)

EDGE46: tuple[Entry, ...] = (
    *(
        Entry(
            name=name,
            family="naive",
            groups=("edge46",),
            runtime="pypots",
            factory=on_use("gapfarm.models.pypots.classical:Naive", name),
            fill_factory=on_use("gapfarm.models.naive:Naive", name),
            params=params,
            rules=_LOCF_RULES if params else (),
            cost=0.002,
        )
        for name, params in _NAIVE.items()
    ),
    Entry(
        name="TRMF",
        family="factorisation",
        groups=("edge46",),
        runtime="pypots",
        factory=on_use("gapfarm.models.pypots.classical:TRMF"),
        params=_TRMF,
        optional=frozenset({"lags"}),
        space=scaled(_TRMF, {"K", "max_iter"}),
        rules=(values_suit({**_TRMF, "lags": [1]}),),
        warm_up={"max_iter": 2},
        refits=True,
        cost=0.6,
    ),
    *(recipe.entry(family) for family, recipes in RECIPES.items() for recipe in recipes),
)
