"""Adversarial, variational and diffusion models."""

from gapfarm.models.pypots.recipe import Recipe
from gapfarm.models.rules import divides, even

RECIPES = (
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
