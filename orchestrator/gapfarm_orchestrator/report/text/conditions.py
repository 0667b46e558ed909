"""The conditions under which models were tested, in sentences.

These say which gaps they faced, how those compare with the stations' own, which jobs the costs come
from, and what a race left open.
"""

from collections.abc import Iterator, Sequence

from gapfarm.durations import format_duration
from gapfarm.gaps.own_gaps import FEWEST_GAPS, MIX_LENGTHS_S, MIX_WHOLE_LOGGER, GapProfile
from gapfarm.wording import count
from gapfarm_mcdm.comparison import Side
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.results.records import GapsFaced
from gapfarm_orchestrator.report.text.words import listed, percent

USUAL_MIX = (
    f"gaps of up to {listed(map(format_duration, MIX_LENGTHS_S))} (at least a row) in equal parts, "
    f"with the whole logger down for {percent(MIX_WHOLE_LOGGER)} of their time and one sensor for "
    "the rest"
)


def summary(faced: Sequence[GapsFaced]) -> str | None:
    copied, mixed = ([each for each in faced if each.kind == kind] for kind in ("copies", "mix"))
    parts = []
    if copied:
        parts.append(f"Copies of {_own(copied, everywhere=not mixed)}.")
    if mixed:
        where = f" at {_stations(mixed)}" if copied else ""
        parts.append(
            f"The usual mix{where}, for want of {FEWEST_GAPS} real gaps to copy: {USUAL_MIX}."
        )
    if chosen := dict.fromkeys(each.scenario for each in faced if each.kind == "chosen"):
        parts.append(f"As the sweep chose them: {listed(chosen)}.")
    return " ".join(parts) or None


def unlike(faced: Sequence[GapsFaced]) -> Iterator[str]:
    """One warning for all such scenarios, with the first as its example."""
    if not (found := [each for each in faced if each.unlike]):
        return
    first, scenarios = found[0], dict.fromkeys(f'"{each.scenario}"' for each in found)
    yield (
        f"The gaps of {listed(scenarios)} are unlike the real ones at {_stations(found)}, so a "
        f"fill's errors will differ. At {first.station}, {described(first.real)}. "
        f'Under "{first.scenario}", {described(first.hidden)}. A sweep without `[[gaps]]` '
        "or a preset copies the station's own."
    )


def described(gaps: GapProfile) -> str:
    return (
        f"half of the missing cells lie in gaps of {format_duration(gaps.typical_s)} or more, and "
        f"{percent(gaps.whole_logger)} are lost with the whole logger"
    )


def _own(copied: Sequence[GapsFaced], *, everywhere: bool) -> str:
    real = {each.station: each.real for each in copied}
    total = count(sum(each.count for each in real.values()), "gap")
    where = "" if everywhere else f" at {_stations(copied)}"
    if len(real) == 1:
        return f"the station's own {total}{where}: {described(copied[0].real)}"
    return (
        f"the stations' own {total}{where}, with their lengths and the sensors that fail together"
    )


def _stations(faced: Sequence[GapsFaced]) -> str:
    return listed(dict.fromkeys(each.station for each in faced))


def measured(ranking: HardwareRanking) -> str | None:
    found = ranking.completeness
    if found is None:
        return None
    jobs, others = sum(found.measured.values()), sum(found.accuracy_only.values())
    if not others:
        return f"Every ranked job, on {ranking.hardware}.{_unranked(ranking)}"
    which = ", each model's first repeat at each station," if list(found.measured) == [0] else ""
    places = found.accuracy_only
    where = listed(name if len(places) == 1 else f"{name} ({n:,})" for name, n in places.items())
    where = "there too," if list(places) == [ranking.hardware] else f"on {where}"
    return (
        f"{jobs:,} of the {count(jobs + others, 'ranked job')}{which} on {ranking.hardware}. "
        f"The rest ran {where} for their errors only, so ties leave out the luck of timing."
        f"{_unranked(ranking)}"
    )


def _unranked(ranking: HardwareRanking) -> str:
    """Why `status` may count more jobs than are ranked. Failures have a warning of their own."""
    kinds = {
        "the models that the race dropped": len(ranking.dropped) > len(ranking.unrun),
        "tuning's trials": ranking.tuning,
        f"the {'untuned' if ranking.tuned else 'tuned'} results": ranking.tuning,
    }
    found = [kind for kind, present in kinds.items() if present]
    return f" The sweep's count of jobs also includes {listed(found)}." if found else ""


def race_doubts(ranking: HardwareRanking | Side) -> Iterator[str]:
    """Why a model that a race dropped might beat the pick. Whatever names the pick says these."""
    if ranking.unexamined:
        yield (
            f"The race's time was up before it could rule out {listed(ranking.unexamined, 10)}, "
            "so the full grid might pick another model. Raise `budget` and run the sweep again to "
            "go on."
        )
    if ranking.raced_otherwise:
        yield "The race used other budgets or prices than these, so a dropped model might win here."
