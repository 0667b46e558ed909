"""The jobs that measure each model as it would be deployed: once, and once more if tuned."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gapfarm.jobs import DeployJob, ModelJob, ModelSpec, most_chosen
from gapfarm.store.links import PlannedJob
from gapfarm.store.sweeps import TEST
from gapfarm_orchestrator.planning.cases import CasePlan


def deploy_jobs(cases: Sequence[CasePlan], planned: Iterable[PlannedJob]) -> Iterator[PlannedJob]:
    """For the models that have benchmark jobs among `planned`, and so only a race's finalists.

    They fill the first case of the longest series, since a budget must hold at every station.
    """
    case = max(cases, key=lambda case: case.rows[case.parts[TEST]])
    if not case.spec.deployed or case.spec.smoke:
        return
    slots = {case.slot("compact", case.spec.entry(name)) for name in case.spec.models}
    first: dict[tuple[str, str], PlannedJob] = {}
    tuned: dict[tuple[str, str], list[PlannedJob]] = {}
    for item in planned:
        key = item.hardware, item.model or ""
        if item.role == "tuned":
            tuned.setdefault(key, []).append(item)
        elif item.slot in slots:
            first[key] = item
    lenders = len({each.station for each in cases}) - 1 if case.spec.neighbours else 0
    for key, benchmark in first.items():
        yield _like(benchmark, "deployed", lenders, after=benchmark.job.key)
        if len(tuned.get(key, ())) < len(cases):
            continue
        # In the order of the results, so that a tie falls as it does for `export`.
        in_order = sorted(tuned[key], key=lambda item: (item.station, item.scenario, item.repeat))
        params = most_chosen([item.job.document["params"] for item in in_order])
        chosen = case.model_job("compact", key[0], case.spec.entry(key[1]), params)
        # A configuration that a search chose has run already, so there is nothing to wait for.
        after = benchmark.job.key if chosen.job == benchmark.job else None
        yield _like(chosen, "deployed tuned", lenders, after=after)


def _like(benchmark: PlannedJob, role: str, lenders: int, *, after: str | None) -> PlannedJob:
    job = benchmark.job
    assert isinstance(job, ModelJob)
    shared = {name: getattr(job, name) for name in (*ModelSpec.model_fields, "mask", "fit")}
    return replace(
        benchmark,
        slot=f"{role}/{job.model}",
        role=role,
        job=DeployJob(**shared, neighbour_count=lenders, after=after),
        measured=True,
        fit=None,
    )
