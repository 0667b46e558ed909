"""Gathers a decision's words, figures and tables, and writes them out."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gapfarm.files import replacing
from gapfarm.store import artifacts
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_orchestrator.report import tables
from gapfarm_orchestrator.report.figures import accuracy, costs, ranks, records
from gapfarm_orchestrator.report.figures.style import Plot, styled
from gapfarm_orchestrator.report.material import Material
from gapfarm_orchestrator.report.provenance import Provenance
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.cautions import cautions
from gapfarm_orchestrator.report.text.details import detail_tables, incident_tables
from gapfarm_orchestrator.report.text.tables import Table


@dataclass(frozen=True)
class Section:
    title: str
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class Opening:
    """One hardware class's recommendation."""

    headline: str
    reasons: list[tuple[str, str]]
    basis: str
    cautions: list[str]
    plot: Plot | None


@dataclass(frozen=True)
class Report:
    name: str
    openings: list[Opening]
    sections: list[Section]
    provenance: Provenance

    @classmethod
    def of(cls, db: Database, decision: Decision) -> "Report":
        verdicts = sorted(decision.verdicts, key=lambda verdict: verdict is not decision.main)
        with db.read() as connection:
            cases = artifacts.sweep_cases(connection, find_sweep(connection, decision.source).id)
            materials = [
                Material.of(connection, decision, v) if v.ranking else None for v in verdicts
            ]
            provenance = Provenance.of(connection, decision)

        def titled(title: str, verdict: Verdict) -> str:
            return f"{title} on {verdict.hardware}" if len(verdicts) > 1 else title

        with styled():
            openings = [_opening(decision, *pair) for pair in zip(verdicts, materials, strict=True)]
            sections = [
                Section(titled(title, material.verdict), plots, found)
                for material in filter(None, materials)
                for title, plots, found in _findings(material, cases)
            ]
            sections.append(Section("Data", list(records.plots(cases))))
        for verdict in verdicts:
            incidents = [table for table in incident_tables(verdict) if table.rows]
            sections.append(Section(titled("Failures and exclusions", verdict), (), incidents))
        return cls(
            decision.source, openings, [s for s in sections if s.plots or s.tables], provenance
        )

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        templates.filters["image"] = _image
        page = templates.get_template("page.html").render(report=self)
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8")

    def export(self, folder: Path, form: str) -> list[Path]:
        """Each figure in the given format, and each table as CSV and LaTeX."""
        plots = [opening.plot for opening in self.openings if opening.plot]
        plots += [plot for section in self.sections for plot in section.plots]
        found = [table for section in self.sections for table in section.tables]
        files = {
            f"{_stem('figure', n, p.title)}.{form}": p.render(form) for n, p in enumerate(plots, 1)
        }
        for number, table in enumerate([*found, *self.provenance.tables], start=1):
            stem = _stem("table", number, table.title)
            files[f"{stem}.csv"] = tables.as_csv(table).encode()
            files[f"{stem}.tex"] = tables.as_latex(table).encode()
        for name, data in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(data)
        return [folder / name for name in files]


def _opening(decision: Decision, verdict: Verdict, material: Material | None) -> Opening:
    return Opening(
        advice.headline(decision, verdict),
        advice.reasons(verdict, decision.preferences),
        advice.basis(decision, verdict),
        cautions(decision, verdict),
        costs.headline(material) if material else None,
    )


def _findings(
    material: Material, cases: Sequence[artifacts.MaskedCase]
) -> Iterator[tuple[str, list[Plot], list[Table]]]:
    incidents = list(incident_tables(material.verdict))
    details = [table for table in detail_tables(material.verdict) if table not in incidents]
    yield "Models", [], [tables.all_models(material)]
    yield "Accuracy", list(accuracy.plots(material, cases)), []
    yield "Cost", list(costs.plots(material)), []
    yield "The edge paper's ranking", list(ranks.plots(material.verdict)), []
    yield "Details", [], [*details, *(table for table in tables.extras(material) if table.rows)]


def _image(plot: Plot) -> str:
    """As an image, so that a browser runs nothing inside it."""
    return f"data:image/svg+xml;base64,{base64.b64encode(plot.render('svg')).decode()}"


def _stem(kind: str, number: int, title: str) -> str:
    return "-".join([kind, f"{number:02}", *re.findall(r"[a-z0-9]+", title.lower())[:8]])[:80]
