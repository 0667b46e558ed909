"""Which ONNX Runtime a board gets. tests/rehearsals runs them on emulated cores."""

from importlib import metadata

import pytest
import tomli
from packaging.requirements import Requirement

from gapfarm.errors import FarmError
from gapfarm.models.pypots import graph
from tests.manual.pages import ROOT

RELEASES = ["1.18.1", "1.19.2", "1.20.1", "1.23.2", "1.26.0", "1.27.0", "1.32.0"]


@pytest.mark.parametrize(
    ("machine", "python", "allowed"),
    [
        ("aarch64", "3.10", ["1.18.1"]),
        ("aarch64", "3.12", ["1.27.0", "1.32.0"]),
        ("x86_64", "3.10", RELEASES),
    ],
)
def test_pip_gives_an_arm_board_no_release_that_aborts(machine, python, allowed):
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    board = {"platform_machine": machine, "python_version": python}
    stated = [Requirement(each) for each in project["dependencies"] if "onnxruntime" in each]
    [requirement] = [each for each in stated if each.marker.evaluate(board)]
    assert list(requirement.specifier.filter(RELEASES)) == allowed


@pytest.mark.parametrize("release", RELEASES)
def test_a_release_that_would_abort_is_refused_only_with_cores_offline(release, monkeypatch):
    monkeypatch.setattr(graph.platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(metadata, "version", lambda name: release)
    monkeypatch.setattr(graph, "cores", lambda: ("0-5", "0-5"))
    graph.check_runtime()
    monkeypatch.setattr(graph, "cores", lambda: ("0-5", "0-3"))
    if release in RELEASES[1:5]:
        with pytest.raises(FarmError, match=f"{release} aborts in a power mode.*pip install"):
            graph.Graph(b"")
    else:
        graph.check_runtime()
