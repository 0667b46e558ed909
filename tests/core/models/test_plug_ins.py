"""Plug-ins, installed as real distributions on `sys.path`."""

import json
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm_orchestrator.cli.app import app
from tests.core.models.records import SETUP, record

SOURCE = """
from dataclasses import replace
import numpy as np
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation, Model

class Constant(Model):
    def fit(self, train):
        pass

    def impute(self, target):
        return Imputation(np.nan_to_num(target.values, nan=self.params["level"]))

GOOD = Entry(name="Constant", family="toy", runtime="numpy", factory=Constant, params={"level": 3})
NO_RUNTIME = replace(GOOD, name="Other", runtime="jax")
INTRUDER = replace(GOOD, name="Other", groups=("edge46",))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(*lines):
        (tmp_path / "outside_models.py").write_text(SOURCE)
        info = tmp_path / "outside_models-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(
            "Metadata-Version: 2.1\nName: outside-models\nVersion: 1.0\n"
        )
        points = ["[gapfarm.models]", "Constant = outside_models:GOOD", *lines]
        (info / "entry_points.txt").write_text("\n".join(points))
        monkeypatch.syspath_prepend(tmp_path)
        catalogue._catalogue.cache_clear()

    yield install
    sys.modules.pop("outside_models", None)
    catalogue._catalogue.cache_clear()


def test_a_plug_in_joins_the_catalogue_and_runs(install):
    install()
    assert catalogue.groups()["toy"] == ["Constant"]
    assert "Constant" in catalogue.groups()["all"]
    inputs = record()
    filled = catalogue.entry("Constant").build({}, SETUP).impute(inputs).values
    assert set(filled[np.isnan(inputs.values)]) == {3}


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("not_installed:ENTRY", "No module named 'not_installed'"),
        ("outside_models:Constant", "expected a gapfarm.models.entry.Entry"),
        ("outside_models:GOOD", "the two names must match"),
        ("outside_models:NO_RUNTIME", 'no runtime "jax"'),
        ("outside_models:INTRUDER", "the published 46 models only"),
    ],
)
def test_a_broken_plug_in_says_why_and_spares_the_others(install, target, cause):
    install(f"Other = {target}")
    assert {"Constant", "SAITS"} <= catalogue.entries().keys()
    with pytest.raises(InputError, match=f'plug-in "Other" .* cannot be used: .*{cause}'):
        catalogue.entry("Other")


def test_a_plug_in_cannot_replace_a_built_in_model(install):
    install("SAITS = outside_models:GOOD")
    assert catalogue.entry("SAITS").runtime == "pypots"
    assert "has this name" in catalogue.broken_plug_ins()["SAITS"]


def test_the_listing_reports_a_broken_plug_in_beside_its_json(install):
    install("Other = not_installed:ENTRY")
    result = CliRunner().invoke(app, ["models", "--json"])
    assert "Constant" in [model["name"] for model in json.loads(result.stdout)]
    assert 'plug-in "Other"' in result.stderr


def test_an_edit_changes_the_revision_of_just_the_plug_ins_that_it_reaches(install, tmp_path):
    """Also in a process that has read the catalogue already, as a notebook has."""
    entry = "from dataclasses import replace; from outside_models import GOOD\n"
    modules = {
        "__init__": "",
        "a": entry + "from gapfarm.models.entry import on_use\n"
        "A = replace(GOOD, name='A', factory=on_use('kit.slow:Model'))",
        "slow": "def later():\n    from . import maths",
        "maths": "X = 1",
        "b": entry + "B = replace(GOOD, name='B')",
    }
    (kit := tmp_path / "kit").mkdir()
    for name, source in modules.items():
        (kit / f"{name}.py").write_text(source)
    install("A = kit.a:A", "B = kit.b:B")

    def changed_by(path, content):
        before = {name: each.full_revision for name, each in catalogue.entries().items()}
        path.write_bytes(content)
        catalogue.refresh()
        return {n for n, each in catalogue.entries().items() if each.full_revision != before[n]}

    assert changed_by(kit / "maths.py", b"X = 2") == {"A"}
    assert (
        changed_by(kit / "slow.py", b"\xef\xbb\xbfdef later():\r\n    from . import maths") == set()
    )
    assert changed_by(tmp_path / "outside_models.py", SOURCE.encode() + b"#") == {
        "A",
        "B",
        "Constant",
    }
