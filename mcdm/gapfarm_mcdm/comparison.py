"""Two sweeps on the cases that they share: the same series, with the same cells hidden."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gapfarm.errors import InputError, at
from gapfarm_mcdm.decision import decide
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.outcome import Decision
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRanking, rank_means
from gapfarm_mcdm.results.by_case import Case, ResultArrays
from gapfarm_mcdm.uncertainty import count_repeats, noise_of

_ROUNDING = 1e-9
_ONLY_IF_SHARED = ("revision.", "step.")
"""Settings of each model or station. One that the other sweep lacks is named elsewhere."""


@dataclass(frozen=True)
class Change:
    """The second MAE against the first."""

    share: float | None
    """-0.1 for a tenth less. None if the first is zero and the second is not."""
    interval: tuple[float, float] | None
    verdict: Literal["better", "worse", "unclear", "identical", "unknown"]
    """It is unclear if the interval holds zero, and unknown if there is none."""


@dataclass(frozen=True)
class Figures:
    """A model in one sweep, on the shared cases."""

    rank: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class ModelComparison:
    model: str
    first: Figures | None
    second: Figures | None
    change: Change | None
    """None unless both sweeps rank the model."""


@dataclass(frozen=True)
class Side:
    sweep: str
    hardware: str | None
    tuned: bool
    pick: str | None
    """On the shared cases."""
    cases: tuple[Case, ...]
    """Those that are shared, by this sweep's names for them, in the same order on both sides."""
    unshared: tuple[Case, ...]
    unfinished: int
    lacking: tuple[str, ...]
    """The models that lack one of the sweep's cases."""
    unexamined: tuple[str, ...]
    raced_otherwise: bool
    """These two are as in its ranking."""


@dataclass(frozen=True)
class Setting:
    """A key of the sweep files, or a library's version, that differs."""

    key: str
    first: Any
    second: Any


@dataclass(frozen=True)
class SweepComparison:
    first: Side
    second: Side
    repeats: int
    """The fewest that any station and scenario shares."""
    picks: Change | None
    """From the first's pick to the second's."""
    models: tuple[ModelComparison, ...]
    """In the order of the second sweep, and then those that only the first has."""
    costs: tuple[str, ...]
    """The criteria of cost that are worth showing."""
    settings: tuple[Setting, ...]


@dataclass(frozen=True, eq=False)
class _Ranked:
    """One sweep, on the shared cases."""

    side: Side
    arrays: ResultArrays
    by_price: PriceRanking

    def figures(self) -> dict[str, Figures]:
        field = enumerate(self.by_price.models, start=1)
        return {each.model: Figures(rank, each.metrics) for rank, each in field}


def compare(first: SweepResults, second: SweepResults, preferences: Preferences) -> SweepComparison:
    """Each sweep brings the results that its own ranking is made of."""
    decisions = [_decision(results, preferences) for results in (first, second)]
    lacking = [each for each in decisions if each.why_not_deployed]
    if len(lacking) == 1:
        raise InputError(
            f'the costs as deployed are known for one sweep only; for "{lacking[0].source}", '
            f"{lacking[0].why_not_deployed}"
        )
    preferences = replace(preferences, as_deployed=decisions[0].preferences.as_deployed)
    ours, theirs = _by_content(first, decisions[0]), _by_content(second, decisions[1])
    shared = [content for content in ours if content in theirs]
    if not shared:
        raise InputError(_why_nothing_is_shared(first, second))
    one = _ranked(first, decisions[0], [ours[content] for content in shared])
    other = _ranked(second, decisions[1], [theirs[content] for content in shared])

    before, after = one.figures(), other.figures()
    pairs = [(model, model) for model in after if model in before]
    picks = (one.side.pick or "", other.side.pick or "")
    changes = _changes(one.arrays, other.arrays, [*pairs, *([picks] if all(picks) else [])])
    measured = {name for each in (*before.values(), *after.values()) for name in each.metrics}
    costs = (preferences.cost, preferences.criterion("power"), "ram_mb")
    return SweepComparison(
        first=one.side,
        second=other.side,
        repeats=count_repeats(one.arrays),
        picks=changes.get(picks),
        models=tuple(
            ModelComparison(model, before.get(model), after.get(model), changes.get((model, model)))
            for model in after | before
        ),
        costs=tuple(name for name in costs if name in measured),
        settings=tuple(
            _differences(_settings(first, decisions[0]), _settings(second, decisions[1]))
        ),
    )


def _decision(results: SweepResults, preferences: Preferences) -> Decision:
    with at(results.spec.name):
        decision = decide(results, preferences)
        if not decision.main.by_price.models:
            raise InputError("no model has every case, so there is nothing to compare")
    return decision


def _by_content(results: SweepResults, decision: Decision) -> dict[tuple[object, ...], Case]:
    """The ranked cases, whatever they are called. Those that are alike are paired in order."""
    assert decision.main.completeness
    seen: Counter[tuple[str, bytes]] = Counter()
    found: dict[tuple[object, ...], Case] = {}
    for case in decision.main.completeness.cases:
        series, mask = results.masked[case].series, results.masked[case].mask
        content = series.digest, np.packbits([mask.scored, mask.withheld]).tobytes()
        seen[content] += 1
        found[content, seen[content]] = case
    return found


def _why_nothing_is_shared(first: SweepResults, second: SweepResults) -> str:
    ours, theirs = ({c.series.digest for c in each.masked.values()} for each in (first, second))
    why = "hide different cells, or have yet to finish; give both the same gaps and seed"
    if ours.isdisjoint(theirs):
        why = "have no series in common; give both the same stations, variables, period and step"
    return f'"{first.spec.name}" and "{second.spec.name}" share no case: they {why}'


def _ranked(results: SweepResults, decision: Decision, cases: Sequence[Case]) -> _Ranked:
    ranking = decision.main
    assert ranking.completeness
    models, preferences = sorted(set(ranking.rows.model)), decision.preferences
    arrays = results.arrays(ranking.rows, models, cases, as_deployed=preferences.as_deployed)
    by_price = rank_means(arrays, preferences)
    side = Side(
        sweep=decision.source,
        hardware=ranking.hardware,
        tuned=ranking.tuned,
        pick=by_price.winner,
        cases=tuple(cases),
        unshared=tuple(sorted(set(ranking.completeness.cases) - set(cases))),
        unfinished=len(ranking.completeness.unfinished),
        lacking=tuple(ranking.completeness.lacking),
        unexamined=ranking.unexamined,
        raced_otherwise=ranking.raced_otherwise,
    )
    return _Ranked(side, arrays, by_price)


def _changes(
    first: ResultArrays, second: ResultArrays, pairs: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], Change]:
    """One bootstrap over both fields, so that a hard gap or repeat cancels from each change."""
    both = replace(
        first,
        models=(*first.models, *second.models),
        metrics={
            name: np.vstack([own, second.metrics[name]]) for name, own in first.metrics.items()
        },
        gaps=tuple(
            replace(ours, errors=np.hstack([ours.errors, theirs.errors]))
            for ours, theirs in zip(first.gaps, second.gaps, strict=True)
        ),
        fractions={},
    )
    noise, mae, unit = noise_of(both, "mae"), both.metrics["mae"], np.eye(len(both.models))
    changes = {}
    for pair in pairs:
        old, new = first.models.index(pair[0]), len(first.models) + second.models.index(pair[1])
        if np.allclose(mae[new], mae[old], rtol=_ROUNDING, atol=0):
            changes[pair] = Change(0.0, (0.0, 0.0), "identical")
        elif not mae[old].any():
            changes[pair] = Change(None, None, "worse")
        elif noise is None:
            changes[pair] = Change(float(mae[new].mean() / mae[old].mean() - 1), None, "unknown")
        else:
            ratio = mae[new].mean() / mae[old].mean()
            contrast = (unit[new] - unit[old])[:, None]
            low, high = (noise.ratio_intervals(contrast, np.array([ratio]))[0] - 1).tolist()
            verdict: Any = "better" if high < 0 else "worse" if low > 0 else "unclear"
            changes[pair] = Change(float(ratio - 1), (low, high), verdict)
    return changes


def _settings(results: SweepResults, decision: Decision) -> dict[str, Any]:
    """The cases stand for the stations, the table for the models, and revisions for their code.

    `step`, `measure` and `hardware` are as they came out, and not as the file asked: an hourly
    station has the same step under "5min" and "1h".
    """
    left_out = {"name", "stations", "models", "code", "awaits_consent"}
    versions: dict[str, set[str]] = {}
    for worker in decision.main.rows.drop_duplicates("worker").versions:
        for library, version in (worker or {}).items():
            versions.setdefault(library, set()).add(version)
    has_sensor = bool(results.facts[decision.main.hardware or ""].meter)
    measures_all = results.spec.measures("compact", repeat=1, sensor=has_sensor)
    return {
        **results.spec.model_dump(mode="json", exclude=left_out),
        "step": {case.station: f"{each.series.step_s}s" for case, each in results.masked.items()},
        "measure": "all" if measures_all else "first",
        "hardware": decision.main.hardware,
        "revision": results.revisions,
        "version": {library: ", ".join(sorted(found)) for library, found in versions.items()},
    }


def _differences(
    first: Mapping[str, Any], second: Mapping[str, Any], within: str = ""
) -> Iterator[Setting]:
    for key in sorted({*first, *second}):
        ours, theirs = first.get(key), second.get(key)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            yield from _differences(ours, theirs, f"{within}{key}.")
        elif ours != theirs and not (within in _ONLY_IF_SHARED and None in (ours, theirs)):
            yield Setting(f"{within}{key}", ours, theirs)
