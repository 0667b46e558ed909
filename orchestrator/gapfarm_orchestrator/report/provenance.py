"""All that it takes to run a sweep again, and to rank it the same way."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.release import version
from gapfarm.store.sweeps import TEST, find_sweep, station_parts, sweep_workers
from gapfarm.store.workers import hardware_facts
from gapfarm.sweep_spec import as_toml
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.outcome import Decision
from gapfarm_orchestrator.report.tables.display import DisplayTable, whole


@dataclass(frozen=True)
class Provenance:
    version: str
    sweep_file: str
    """As TOML, with every default filled in."""
    ranking: str
    tables: list[DisplayTable]

    @classmethod
    def of(cls, connection: Connection, results: SweepResults, decision: Decision) -> "Provenance":
        sweep = find_sweep(connection, decision.source)
        parts = station_parts(connection, sweep.id)
        series = {case.station: each.series for case, each in results.masked.items()}
        stations = [
            [name, str(s.start), whole(len(s)), format_duration(s.step_s), parts[name][TEST]]
            for name, s in series.items()
        ]
        facts, ran = hardware_facts(connection), sweep_workers(connection, sweep.id)
        classes = [
            [name, _listed(asdict(facts[name]))] for name in sorted({w.hardware for w in ran})
        ]
        joined = {(w.hardware, w.name, _listed(dict(sorted(w.versions.items())))) for w in ran}
        columns = ["Station", "From", "Rows", "Step", "SHA-256 of the series"]
        tables = [
            DisplayTable("Stations", columns, stations, [2]),
            DisplayTable("Hardware", ["Class", "Is"], classes),
            DisplayTable("Workers", ["Class", "Worker", "Versions"], sorted(joined)),
            _measured(results),
        ]
        return cls(
            version=version(),
            sweep_file=as_toml(results.spec.model_dump(mode="json")),
            ranking=as_toml(decision.preferences.stated()),
            tables=tables,
        )


def _measured(results: SweepResults) -> DisplayTable:
    done = results.table[results.table.state == "done"].drop_duplicates("job_id")
    counts = done.groupby(["hardware", "kind", "ran_on"]).time_s.agg(["count", "size"])
    rows = [
        [*names, whole(measured), whole(total - measured)]
        for names, measured, total in counts.itertuples()
    ]
    columns = ["For class", "Kind", "Ran on", "Measured", "Accuracy only"]
    note = "Counts of successful jobs. Only measured ones have costs."
    return DisplayTable("Which jobs were measured", columns, rows, range(3, 5), note)


def _listed(facts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
