"""The same contest on other figures: without tuning, and with every job on the median board."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gapfarm.store.tables import WorkerRow
from gapfarm_mcdm.contest import Contest, by_means
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.matrix import UNITS
from gapfarm_mcdm.offsets import Offset, board_offsets
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.ranking import pose, rank
from gapfarm_mcdm.record import Boards, Move, Tuning
from gapfarm_mcdm.results import Result, SweepResults, figures_of
from gapfarm_mcdm.selection import Selection

_POWER_BEHIND = {"energy_j": "power_w", "impute_energy_j": "impute_power_w"}


def compare_tuning(
    found: SweepResults, untuned: Selection, tuned: Selection, preferences: Preferences
) -> Tuning:
    cases = [case for case in tuned.completeness.cases if case in untuned.completeness.cases]
    (before, old), (after, new) = (
        _outcome(found.evidence(each.results, each.models, cases), preferences)
        for each in (untuned, tuned)
    )
    places = [standing.model for standing in before.standings]
    noted = [each for each in tuned.results if each.tuned and each.case in cases]
    moves = tuple(
        Move(
            model=now.model,
            mae=(before.of(now.model).figures["mae"], now.figures["mae"]),
            place=(places.index(now.model) + 1, place),
            topsis=(old[now.model], new[now.model]),
            notes=tuple(each.note for each in noted if each.note and each.model == now.model),
        )
        for place, now in enumerate(after.standings, start=1)
        if now.model in places
    )
    return Tuning((before.winner, after.winner), moves)


def level_boards(
    evidence: Evidence,
    results: Sequence[Result],
    workers: Sequence[WorkerRow],
    preferences: Preferences,
) -> Boards | None:
    """None unless the jobs ran on several boards."""
    names = {result.worker for result in results if result.case in evidence.cases}
    offsets = board_offsets([worker for worker in workers if worker.name in names])
    if len(offsets) < 2:
        return None
    measured, ranks = _outcome(evidence, preferences)
    other_pick = other_topsis = None
    for at_idle in (True, False):
        levelled = [_on_median_board(result, offsets, at_idle=at_idle) for result in results]
        figures = figures_of(levelled, evidence.models, evidence.cases)
        # Levelled costs may stray past bounds, which TOPSIS has no use for.
        contest, new = _outcome(replace(evidence, figures=figures), replace(preferences, bounds={}))
        if contest.winner != measured.winner:
            other_pick = contest.winner
        other_topsis = next((m for m in new if new[m] == 1 < ranks[m]), other_topsis)
    return Boards(offsets, other_pick, other_topsis)


def _on_median_board(result: Result, offsets: Mapping[str, Offset], *, at_idle: bool) -> Result:
    """The result as the median board might have measured it.

    A job's load lies between idle and the reference job's, so callers try the offset of each.
    """
    offset = offsets.get(result.worker or "")
    if offset is None:
        return result
    ratio = offset.time_ratio or 1.0
    extra_w = (offset.idle_power_w if at_idle else offset.power_w) or 0.0
    figures = dict(result.figures)
    for name, value in result.figures.items():
        if UNITS[name] == "W":
            figures[name] = value - extra_w
        elif UNITS[name] in ("s", "J"):
            power_w = result.figures.get(_POWER_BEHIND.get(name, ""))
            figures[name] = value / ratio * (1 - extra_w / power_w if power_w else 1)
    return replace(result, figures=figures)


def _outcome(evidence: Evidence, preferences: Preferences) -> tuple[Contest, dict[str, int]]:
    """The price rule's standings, and the ranks by TOPSIS."""
    complete = evidence.complete()
    if not complete.models:
        return Contest(()), {}
    ranking = rank(pose(complete.means(), preferences.paper_criteria, preferences))
    return by_means(complete, preferences), ranking.ranks["topsis"]
