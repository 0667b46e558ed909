"""Writes the tables of docs/python.md from the code's signatures and docstrings.

python -m tests.manual.reference

The page itself sets the order of the calls: to add one, give it a row with only its name.
"""

import ast
import inspect
import re
from itertools import pairwise
from pathlib import Path

import gapfarm
from gapfarm_orchestrator.api import keywords

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
OPTION_TABLES = {
    "Reading options": ["ReadingKeywords", "CheckingKeywords"],
    "Filling options": ["NetworkKeywords", "ModelKeywords", "SweepKeywords"],
    "Ranking options": ["RankingKeywords"],
}


def public_names():
    """As the page writes them: `gapfarm.fill`, `farm.submit`."""
    names = {}
    for name in gapfarm.__all__:
        value = names[f"gapfarm.{name}"] = getattr(gapfarm, name)
        if inspect.isclass(value):
            members = {key: each for key, each in inspect.getmembers(value) if key[0] != "_"}
            names |= {f"{name.lower()}.{key}": each for key, each in members.items()}
    return names


def call(name, value):
    """With its arguments as they are written, but for their types."""
    if not callable(value):
        return name
    found = inspect.signature(inspect.unwrap(value)).parameters.values()
    taken = [each.replace(annotation=each.empty) for each in found if each.name != "self"]
    return name + str(inspect.Signature(taken)).replace("'", '"')


def row(name, docstring):
    """Of the docstring's first paragraph, whose links start from the top of the repository."""
    text = " ".join(docstring.partition("\n\n")[0].split()).removesuffix(".")
    text = text.replace("](docs/python.md", "](").replace("](docs/", "](")
    return f"| `{name}` | {text} |"


def option_rows(kind):
    """Python keeps no attribute's docstring, so they are read from the source."""
    [body] = (each.body for each in ast.parse(inspect.getsource(getattr(keywords, kind))).body)
    return [
        row(field.target.id, after.value.value)
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign)
    ]


def rewritten(page):
    for name, value in public_names().items():
        if name != "gapfarm.DEMO":  # a path, which has no docstring of its own
            line = row(call(name, value), inspect.getdoc(value) or "")
            old = rf"^\| `{re.escape(name)}[(`].*$"
            page = re.sub(old, lambda _, line=line: line, page, flags=re.MULTILINE)
    for heading, kinds in OPTION_TABLES.items():
        rows = [each for kind in kinds for each in option_rows(kind)]
        table = "\n".join(["| Option | Is |", "|---|---|", *rows, ""])
        before, title, after = page.partition(f"# {heading}\n")
        old = re.search(r"(^\|.*\n)+", after, flags=re.MULTILINE)
        page = before + title + after[: old.start()] + table + after[old.end() :]
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
