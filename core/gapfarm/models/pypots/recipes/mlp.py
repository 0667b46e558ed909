"""Networks made of linear layers, in time or in frequency."""

from gapfarm.models.pypots.recipe import Recipe, trend_window, window_over
from gapfarm.models.rules import EVEN_WIDTH, at_least

RECIPES = (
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
