"""Networks built on attention."""

from gapfarm.models.interface import Params
from gapfarm.models.pypots.recipe import Recipe, trend_window, window_over
from gapfarm.models.rules import EVEN_WIDTH, divides, equal, only, width_is_heads_times_keys

_ENCODER = {"n_layers": 2, "d_model": 64, "n_heads": 4, "d_ffn": 128}
_KEYED = {**_ENCODER, "d_k": 16, "d_v": 16}
_WIDTH_RULES = (divides("n_heads", "d_model"), EVEN_WIDTH)
_KEYED_RULES = (width_is_heads_times_keys, EVEN_WIDTH)


def _heads_divide_embeddings(params: Params) -> str | None:
    if (params["d_input_embed"] + params["d_learnable_embed"]) % params["n_temporal_heads"]:
        return "n_temporal_heads does not divide d_input_embed + d_learnable_embed"
    return None


RECIPES = (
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
