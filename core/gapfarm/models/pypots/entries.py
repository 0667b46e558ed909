"""The catalogue entries of the edge paper's 46 models."""

from gapfarm.models.entry import Entry, on_use
from gapfarm.models.interface import Params
from gapfarm.models.pypots.recipes import convolutional, generative, mlp, recurrent, transformer
from gapfarm.models.rules import only, values_suit
from gapfarm.models.spaces import scaled

RECIPES = {
    "transformer": transformer.RECIPES,
    "recurrent": recurrent.RECIPES,
    "convolutional": convolutional.RECIPES,
    "mlp": mlp.RECIPES,
    "generative": generative.RECIPES,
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
            factory=on_use("gapfarm.models.pypots.naive:Naive", name),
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
        factory=on_use("gapfarm.models.pypots.trmf:TRMF"),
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
