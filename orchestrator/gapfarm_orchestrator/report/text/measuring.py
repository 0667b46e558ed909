"""Which jobs a ranking's costs come from, in a sentence."""

from gapfarm.wording import count
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_orchestrator.report.text.words import listed


def measured(ranking: HardwareRanking) -> str | None:
    found = ranking.completeness
    if found is None:
        return None
    jobs, others = sum(found.measured.values()), sum(found.accuracy_only.values())
    if not others:
        return f"Every job, on {ranking.hardware}."
    which = ", each model's first repeat at each station," if list(found.measured) == [0] else ""
    places = found.accuracy_only
    where = listed(name if len(places) == 1 else f"{name} ({n:,})" for name, n in places.items())
    where = "there too," if list(places) == [ranking.hardware] else f"on {where}"
    return (
        f"{jobs:,} of {count(jobs + others, 'job')}{which} on {ranking.hardware}. "
        f"The rest ran {where} for their errors only, so ties leave out the luck of timing."
    )
