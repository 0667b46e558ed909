"""All that it takes to run a sweep again, and to rank it the same way."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import tomli_w
from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.store import artifacts, workers
from gapfarm.store.sweeps import find_sweep
from gapfarm_mcdm.outcome import Decision
from gapfarm_orchestrator.report.tables.display import DisplayTable


@dataclass(frozen=True)
class Provenance:
    version: str
    sweep_file: str
    """As TOML, with every default filled in."""
    ranking: str
    tables: list[DisplayTable]

    @classmethod
    def of(cls, connection: Connection, decision: Decision) -> "Provenance":
        sweep = find_sweep(connection, decision.source)
        stations = [
            [name, str(each.start), f"{len(each):,}", format_duration(each.step_s), each.digest]
            for name, each in artifacts.sweep_series(connection, sweep.id).items()
        ]
        facts = workers.hardware_facts(connection)
        classes = [ranking.hardware for ranking in decision.rankings if ranking.hardware]
        joined = {
            (name, worker.name, _listed(worker.versions))
            for name in classes
            for worker in workers.class_workers(connection, name)
        }
        tables = [
            DisplayTable(
                "Stations", ["Station", "From", "Rows", "Step", "SHA-256 of the series"], stations
            ),
            DisplayTable(
                "Hardware", ["Class", "Is"], [[n, _listed(asdict(facts[n]))] for n in classes]
            ),
            DisplayTable("Workers", ["Class", "Worker", "Versions"], sorted(joined)),
        ]
        return cls(
            version=version("gapfarm"),
            sweep_file=tomli_w.dumps(_stated(sweep.spec)),
            ranking=tomli_w.dumps(_stated(decision.preferences.stated())),
            tables=tables,
        )


def _listed(facts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)


def _stated(value: Any) -> Any:
    """TOML has no null, and an empty table says nothing."""
    if isinstance(value, dict):
        return {key: _stated(each) for key, each in value.items() if each not in (None, {}, [], ())}
    return list(map(_stated, value)) if isinstance(value, list) else value
