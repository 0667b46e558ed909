"""Which cases share a search, and what it starts from."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from gapfarm.jobs import fingerprint, most_chosen
from gapfarm.models.entry import Entry
from gapfarm.store.history import JobSummary
from gapfarm.sweep_spec import BestParams, Tune
from gapfarm_orchestrator.planning.cases import CasePlan
from gapfarm_orchestrator.planning.tuning.study import Study


def studies(
    cases: Sequence[CasePlan],
    hardware: str,
    entries: Sequence[Entry],
    tune: Tune,
    known: Mapping[str, JobSummary],
) -> Iterator[Study]:
    """Cases with different starts search apart: one's start may rest on another's test cells."""
    for entry in entries:
        rows = [row for row in tune.starts if row.model == entry.name]
        starts = {case.name: _start(case, entry, rows) for case in cases}
        pools: dict[Hashable, list[CasePlan]] = {}
        for case in cases:
            station = None if tune.pool == "stations" else case.station
            key = (station, case.scenario.label, case.peers, fingerprint(starts[case.name]))
            pools.setdefault(key, []).append(case)
        for pool in pools.values():
            yield Study(pool, hardware, entry, tune, known, starts[pool[0].name])


def _start(case: CasePlan, entry: Entry, rows: Sequence[BestParams]) -> dict[str, Any] | None:
    """What `start_from` chose for this very case, or else most often at other stations.

    The station's other cases are passed over, as are choices that it shared with other stations:
    their validation cells may be its test cells.
    """
    here = [row for row in rows if row.station == case.station]
    usable = [
        row for row in here if (row.scenario, row.repeat) == (case.scenario.label, case.repeat)
    ]
    usable = usable or [
        row for row in rows if row.station != case.station and not (here and row.pool == "stations")
    ]
    if not usable:
        return None
    return case.spec.compact_params(entry) | most_chosen([row.params for row in usable])
