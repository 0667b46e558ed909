"""`help()` and docs/python.md show every public name, and every argument that it takes."""

import inspect

import pytest

import gapfarm
from gapfarm.data import loading
from gapfarm_mcdm import preferences
from gapfarm_orchestrator.api.fill_options import FillOptions
from gapfarm_worker.__main__ import worker
from tests.manual.reference import PAGE, call, public_names, rewritten

NOT_CALLED_BY_USERS = ("gapfarm.Sweep", "gapfarm.Ranking", "gapfarm.Comparison", "farm.db")


def arguments(function):
    return inspect.signature(function).parameters


def test_the_reference_is_that_of_the_code():
    page = PAGE.read_text(encoding="utf-8")
    assert page == rewritten(page), "run `python -m tests.manual.reference`"
    calls = [call(*each) for each in public_names().items() if each[0] not in NOT_CALLED_BY_USERS]
    assert [each for each in calls if f"`{each}`" not in page] == []


def test_no_public_function_hides_its_arguments():
    functions = {name: each for name, each in public_names().items() if inspect.isfunction(each)}
    kinds = {name: [a.kind for a in arguments(each).values()] for name, each in functions.items()}
    assert [name for name in kinds if inspect.Parameter.VAR_KEYWORD in kinds[name]] == []


@pytest.mark.parametrize(
    ("function", "taken"),
    [
        (gapfarm.read, {"data", *loading.OPTIONS} - {"reference"}),
        (gapfarm.rank_matrix, {"path", *preferences.OPTIONS}),
        (gapfarm.Farm.start_worker, {"self", *arguments(worker)} - {"while_followed"}),
        (
            gapfarm.export,
            {"data", "path", "onnx", *arguments(FillOptions)} - {"others"}
            | {*loading.OPTIONS, *preferences.OPTIONS},
        ),
    ],
)
def test_a_signature_has_the_keywords_that_the_code_beneath_it_takes(function, taken):
    assert set(arguments(function)) == taken


def test_the_defaults_that_a_signature_shows_are_accepted():
    station = next(gapfarm.DEMO.parent.glob("*.csv*"))
    defaults = {name: each.default for name, each in arguments(gapfarm.read).items()}
    assert gapfarm.read(**defaults | {"data": station}).equals(gapfarm.read(station))
