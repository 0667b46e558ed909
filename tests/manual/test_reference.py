"""docs/python.md shows every public name, with its real signature, and explains every argument."""

import inspect
import re
from pathlib import Path

import pytest

import gapfarm
from gapfarm import errors
from gapfarm.data.options import ReadOptions
from gapfarm_mcdm import picks, preferences
from gapfarm_orchestrator.api.fill_options import FillOptions

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
CHAPTERS = re.split(r"^## ", PAGE, flags=re.MULTILINE)[1:]
MADE_BY_THE_API = ("gapfarm.Sweep", "gapfarm.Ranking", "gapfarm.Comparison")
INTERNAL = ("farm.db",)
PASSED_ON = ("options", "reading")


def public_names():
    """As the page writes them: `gapfarm.fill`, `farm.submit`."""
    names = {"gapfarm_mcdm.picks.recommended": picks.recommended}
    for name in gapfarm.__all__:
        value = names[f"gapfarm.{name}"] = getattr(gapfarm, name)
        if inspect.isclass(value):
            members = {key: each for key, each in inspect.getmembers(value) if key[0] != "_"}
            names |= {f"{name.lower()}.{key}": each for key, each in members.items()}
    return {name: value for name, value in names.items() if name not in INTERNAL}


def arguments(name, value):
    """None for what users do not call."""
    if not callable(value) or name in MADE_BY_THE_API:
        return None
    found = inspect.signature(value).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


@pytest.mark.parametrize(("name", "value"), public_names().items(), ids=public_names())
def test_a_public_name_is_shown_with_its_signature_and_its_arguments_are_explained(name, value):
    taken = arguments(name, value)
    signature = "" if taken is None else str(inspect.Signature(taken)).replace("'", '"')
    shown = f"`{name}{signature}`"
    chapter = next((chapter for chapter in CHAPTERS if shown in chapter), None)
    assert chapter, f"docs/python.md must show {shown}"
    unexplained = [each.name for each in taken or () if f"`{each.name}`" not in chapter]
    assert [each for each in unexplained if each not in PASSED_ON] == []


def test_the_page_shows_no_name_that_does_not_exist():
    shown = re.findall(r"`((?:gapfarm|farm|sweep|ranking)\.\w+)\(", PAGE)
    assert set(shown) - set(public_names()) == set()


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("Reading options", set(ReadOptions.model_fields)),
        ("Filling options", set(inspect.signature(FillOptions).parameters) - {"model", "others"}),
        ("Ranking options", set(preferences.OPTIONS)),
        ("Errors", {name for name, _ in inspect.getmembers(errors, inspect.isclass)
                    if issubclass(getattr(errors, name), errors.GapfarmError)}),
    ],
)  # fmt: skip
def test_a_table_has_a_row_for_each_name_and_no_other(heading, names):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", section, flags=re.MULTILINE)) == names
