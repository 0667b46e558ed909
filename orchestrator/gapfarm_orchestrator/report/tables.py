"""The tables that only the report has, and every table as CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator

import pandas as pd

from gapfarm.files import as_text
from gapfarm_mcdm.record import Verdict
from gapfarm_orchestrator.report.figures.style import CRITERIA, family_of
from gapfarm_orchestrator.report.material import Material
from gapfarm_orchestrator.report.text.tables import Table

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"ρ": r"$\rho$", "α": r"$\alpha$", "≈": r"$\approx$", "→": r"$\rightarrow$", "−": "$-$"},
}


def models_frame(verdict: Verdict) -> pd.DataFrame:
    rows = [
        {"model": each.model, "score": each.score, **each.figures}
        for each in verdict.contest.standings
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["model"])


def all_models(material: Material) -> Table:
    verdict, means = material.verdict, material.means
    assert verdict.ranking
    criteria = [name for name in CRITERIA if name in means]
    shares = (
        material.rows.groupby("model")[["acceptance", "coverage"]].mean().dropna(axis=1, how="all")
    )
    rows = [
        [
            each.model,
            family_of(each.model),
            _standing(each.model, material),
            *map(_plain, (each.score, *means.loc[each.model, criteria], *shares.loc[each.model])),
            *(str(ranks[each.model]) for ranks in verdict.ranking.ranks.values()),
        ]
        for each in verdict.contest.standings
    ]
    columns = ["Model", "Family", "Standing", "Score", *(CRITERIA[name] for name in criteria)]
    columns += [*map(str.capitalize, shares), *map(str.upper, verdict.ranking.ranks)]
    return Table("All models", columns, rows, range(3, len(columns)))


def extras(material: Material) -> Iterator[Table]:
    results = material.rows
    if results.scenario.nunique() > 1:
        measures = ["mae", "rmse", "r2", "acceptance", "impute_s"]
        means = results.groupby(["scenario", "model"])[measures].mean()
        columns = ["Scenario", "Model", *(CRITERIA.get(m, m.capitalize()) for m in measures)]
        rows = [[*key, *map(_plain, figures)] for key, figures in means.iterrows()]
        yield Table("Scores by scenario", columns, rows, range(2, len(columns)))
    if (results.fitted_on != "target").any():
        rows = results[["model", "fitted_on"]].drop_duplicates().to_numpy().tolist()
        yield Table("What each model was fitted on", ["Model", "Fitted on"], rows)
    noted = results.dropna(subset="model_notes").drop_duplicates(["model", "station"])
    rows = noted[["model", "station", "model_notes"]].to_numpy().tolist()
    yield Table("Notes from the models", ["Model", "Station", "Note"], rows)


def _standing(model: str, material: Material) -> str:
    contest = material.verdict.contest
    if contest.of(model).breaches:
        return "over budget"
    return "pick" if model == contest.winner else "tied" * (model in (contest.tied or ()))


def _plain(value: float | None) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def as_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, table.columns))
    for row in table.rows:
        writer.writerow(c if i in table.numeric else as_text(c) for i, c in enumerate(row))
    return text.getvalue()


def as_latex(table: Table) -> str:
    """A `tabular` for the booktabs package."""
    alignment = "".join("r" if i in table.numeric else "l" for i in range(len(table.columns)))
    head, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in (table.columns, *table.rows))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in re.sub(r"[\s\x00-\x1f]+", " ", text))
