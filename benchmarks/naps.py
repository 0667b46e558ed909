"""Forty models that only sleep, each for a share of a real network's time."""

from dataclasses import replace

from toy_models import SLEEPER

from gapfarm.models.pypots.entries import EDGE46

SCALE = 0.04

NAPS = {
    f"Nap{number}": replace(
        SLEEPER,
        name=f"Nap{number}",
        family="naps",
        params={**SLEEPER.params, "seconds": SCALE * network.cost},
        cost=SCALE * network.cost,
    )
    for number, network in enumerate(sorted(EDGE46, key=lambda entry: entry.cost)[-40:])
}
globals().update(NAPS)
