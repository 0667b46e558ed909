"""What a model's jobs in one round say of its full runs."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from gapfarm.store.summaries import JobSummary
from gapfarm_orchestrator.planning.racing.policy import Needs, Showing


def showing(runs: Sequence[tuple[str, JobSummary]], trained: float, gain: float) -> Showing:
    """Each run is a station and a success there, with the share `trained` of the full epochs."""
    by_station = defaultdict(list)
    for station, run in runs:
        by_station[station].append(run)
    seconds = [fmean(run.time_s or 0 for run in own) for own in by_station.values()]
    metered = [
        [(run.energy_j, run.time_s) for run in own if run.energy_j and run.time_s]
        for own in by_station.values()
    ]
    joules = [fmean(energy_j for energy_j, _ in own) for own in metered if own]
    watts = [fmean(energy_j / time_s for energy_j, time_s in own) for own in metered if own]
    needs = Needs(
        time_s=max(seconds) / trained,
        ram_mb=max(run.ram_mb or 0 for _, run in runs),
        energy_j=max(joules) / trained if joules else None,
        power_w=max(watts, default=None),
    )
    return Showing(
        mae=fmean(run.mae or 0 for _, run in runs),
        time_s=fmean(run.time_s or 0 for _, run in runs) / trained,
        needs=needs,
        brief=trained < 1,
        gain=max(gain, 0) if trained < 1 else 0,
    )
