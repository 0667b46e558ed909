"""Results drawn from a world whose true errors are known, to see how often intervals hold them."""

from dataclasses import replace

import numpy as np

from gapfarm_mcdm.results.by_case import Case, ResultArrays


def arrays_of(repeats, seed_factors):
    """`repeats` holds each repeat's gaps by station; `seed_factors` scales its models' errors."""
    cases, gaps = [], []
    for repeat, (stations, factors) in enumerate(zip(repeats, seed_factors, strict=True)):
        for station, found in enumerate(stations):
            cases.append(Case(str(station), "simulated", repeat))
            gaps.append(replace(found, errors=found.errors * factors))
    mae = np.column_stack([found.errors.sum(axis=0) / found.cells.sum() for found in gaps])
    return ResultArrays(
        models=tuple(map(str, range(len(mae)))),
        cases=tuple(cases),
        metrics={"mae": mae, "time_s": np.ones_like(mae)},
        scales={},
        units={},
        gaps=tuple(gaps),
    )
