"""Networks that step through a window."""

from gapfarm.models.pypots.recipe import Recipe, window_over
from gapfarm.models.rules import EVEN_WIDTH, even

_RNN = {"rnn_hidden_size": 64}

RECIPES = (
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
