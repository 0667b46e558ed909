"""The report as one HTML page: a decision's words, figures and tables.

The page ends with its provenance, which is all that it takes to run the sweep again and to rank it
the same way.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.files import replacing
from gapfarm.release import version
from gapfarm.store import artifacts
from gapfarm.store.database import Database
from gapfarm.store.sweeps import TEST, find_sweep, station_parts, sweep_workers
from gapfarm.store.workers import hardware_facts
from gapfarm.sweep_spec import as_toml
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.outcome import Choice, Decision, HardwareRanking
from gapfarm_orchestrator.report.data import ReportData
from gapfarm_orchestrator.report.display import DisplayTable, as_csv, whole
from gapfarm_orchestrator.report.figures import accuracy, costs, ranks, records
from gapfarm_orchestrator.report.figures.costs import pairs_plot
from gapfarm_orchestrator.report.figures.style import Plot, styled
from gapfarm_orchestrator.report.tables.details import (
    aggregate_tables,
    detail_tables,
    incident_tables,
)
from gapfarm_orchestrator.report.tables.latex import as_latex, as_paragraphs
from gapfarm_orchestrator.report.tables.results import (
    accuracy_tables,
    extras,
    model_tables,
    station_tables,
)
from gapfarm_orchestrator.report.tables.standings import deployed_table, pairs_table
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.methods import Methods
from gapfarm_orchestrator.report.text.warnings import warnings

_ALL_THAT_TOOK_PART = "Any that only drew the gaps, perhaps for an earlier sweep, is listed too."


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
            DisplayTable("Hardware", ["Class", "Is"], classes, note=_ALL_THAT_TOOK_PART),
            DisplayTable(
                "Workers", ["Class", "Worker", "Versions"], sorted(joined), note=_ALL_THAT_TOOK_PART
            ),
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


METHODS_FILE = "text-methods.tex"
_PAPER_FIGURES = ("Error against cost", "Error by variable", "Fills over the truth at .*")
_PAPER_TABLES = (
    "All models",
    "MAE by model and variable",
    r"\S+ by variable",
    "Missing and hidden cells",
)
"""The titles of what a paper needs."""

Titled = TypeVar("Titled", Plot, DisplayTable)


@dataclass(frozen=True)
class Section:
    title: str
    plots: Sequence[Plot] = ()
    tables: Sequence[DisplayTable] = ()


@dataclass(frozen=True)
class Opening:
    """One hardware class's recommendation, or the choice among several."""

    headline: str
    reasons: list[tuple[str, str]]
    basis: str
    warnings: list[str]
    plot: Plot | None


@dataclass(frozen=True)
class HtmlReport:
    name: str
    openings: list[Opening]
    sections: list[Section]
    provenance: Provenance
    methods: Methods | None

    @classmethod
    def of(cls, db: Database, results: SweepResults, decision: Decision) -> "HtmlReport":
        rankings = sorted(decision.rankings, key=lambda ranking: ranking is not decision.main)
        cases = list(results.masked.values())
        with db.read() as connection:
            datasets = [
                ReportData.of(connection, decision, each) if each.classic else None
                for each in rankings
            ]
            provenance = Provenance.of(connection, results, decision)

        def titled(title: str, ranking: HardwareRanking) -> str:
            return f"{title} on {ranking.hardware}" if len(rankings) > 1 else title

        with styled():
            openings = [
                class_opening(decision, *pair) for pair in zip(rankings, datasets, strict=True)
            ]
            sections = [
                Section(titled(title, data.ranking), plots, found)
                for data in filter(None, datasets)
                for title, plots, found in _findings(data, cases)
            ]
            counted = [table for table in station_tables(cases) if table.rows]
            sections.append(Section("Data", list(records.plots(cases)), counted))
            if decision.choice:
                openings.insert(0, choice_opening(decision, decision.choice))
                pairs = [pairs_table(decision)] if decision.choice.pairs else []
                sections.insert(0, Section("Board and power mode", (), pairs))
        for ranking in rankings:
            incidents = [table for table in incident_tables(ranking) if table.rows]
            sections.append(Section(titled("Failures and exclusions", ranking), (), incidents))
        sections = [section for section in sections if section.plots or section.tables]
        methods = Methods.of(results, decision, provenance.version)
        return cls(decision.source, openings, sections, provenance, methods)

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        templates.filters["image"] = _image
        page = templates.get_template("page.html").render(report=self)
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8")

    def export(self, folder: Path, form: str) -> list[Path]:
        """Each figure in the given format, and each table as CSV and LaTeX.

        The methods, and the figures and tables that a paper needs, come first.
        """
        plots = [opening.plot for opening in self.openings if opening.plot]
        plots += [plot for section in self.sections for plot in section.plots]
        found = [table for section in self.sections for table in section.tables]
        found += self.provenance.tables
        files = {}
        if self.methods:
            text = [self.methods.paragraph, *self.methods.references]
            files[METHODS_FILE] = as_paragraphs(text).encode()
        for number, plot in enumerate(_paper_first(plots, _PAPER_FIGURES), start=1):
            files[f"{_stem('figure', number, plot.title)}.{form}"] = plot.render(form)
        for number, table in enumerate(_paper_first(found, _PAPER_TABLES), start=1):
            stem = _stem("table", number, table.title)
            files[f"{stem}.csv"] = as_csv(table).encode()
            files[f"{stem}.tex"] = as_latex(table).encode()
        for name, data in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(data)
        return [folder / name for name in files]


def class_opening(decision: Decision, ranking: HardwareRanking, data: ReportData | None) -> Opening:
    return Opening(
        advice.headline(decision, ranking),
        advice.reasons(ranking, decision.preferences),
        advice.basis(decision, ranking),
        warnings(decision, ranking),
        costs.headline(data) if data else None,
    )


def choice_opening(decision: Decision, among: Choice) -> Opening:
    return Opening(
        advice.choice_headline(decision),
        advice.choice_reasons(decision),
        f"{decision.source} on {len(decision.rankings)} hardware classes.",
        [],
        pairs_plot(among, decision.preferences.cost) if among.pairs else None,
    )


def _findings(
    data: ReportData, cases: Sequence[artifacts.MaskedCase]
) -> Iterator[tuple[str, list[Plot], list[DisplayTable]]]:
    aggregates = list(aggregate_tables(data.ranking))
    elsewhere = [*aggregates, *incident_tables(data.ranking)]
    details = [table for table in detail_tables(data.ranking) if table not in elsewhere]
    yield "Models", [], list(model_tables(data))
    yield "Accuracy", list(accuracy.plots(data, cases)), list(accuracy_tables(data))
    yield "Totals and extremes", [], aggregates
    deployed = deployed_table(data.ranking, data.preferences)
    yield "Cost", list(costs.plots(data)), [deployed] if deployed.rows else []
    yield "The edge paper's ranking", list(ranks.plots(data.ranking)), []
    yield "Details", [], [*details, *(table for table in extras(data) if table.rows)]


def _paper_first(parts: list[Titled], titles: Sequence[str]) -> list[Titled]:
    """The first part that has each of these titles, and then the rest in their order."""
    rest, first = list(parts), []
    for title in titles:
        places = [place for place, part in enumerate(rest) if re.fullmatch(title, part.title)]
        first += [rest.pop(place) for place in places[:1]]
    return first + rest


def _image(plot: Plot) -> str:
    """As an image, so that a browser runs nothing inside it."""
    return f"data:image/svg+xml;base64,{base64.b64encode(plot.render('svg')).decode()}"


def _stem(kind: str, number: int, title: str) -> str:
    return "-".join([kind, f"{number:02}", *re.findall(r"[a-z0-9]+", title.lower())[:8]])[:80]
