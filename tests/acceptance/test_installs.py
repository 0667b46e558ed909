"""Installing as users do, each in a new environment outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import weather, write_sweep

pytestmark = pytest.mark.installs

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def install(tmp_path):
    """Gives a function that runs the new environment's programs."""

    def run(program, *arguments):
        command = [tmp_path / "venv" / "bin" / program, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, check=True, text=True, stdout=subprocess.PIPE
        ).stdout

    def install(requirement):
        subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
        pins = CHECKOUT / "constraints.txt"
        run("pip", "install", "--quiet", "--no-compile", "--constraint", pins, requirement)
        return run

    return install


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_with_the_worker_extra(install, tmp_path, source):
    url = f"git+file://localhost{CHECKOUT}"  # an older pip wants a host
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT]
        subprocess.run(build, check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()
    assert "Recommended: " in install(f"gapfarm[worker] @ {url}")("gapfarm", "demo")
    assert "Recommended: " in (tmp_path / "gapfarm-demo.html").read_text()


def test_the_base_install_submits_ranks_reports_and_fills_without_torch(install, farm, tmp_path):
    run = install(CHECKOUT)
    assert "torch" not in run("pip", "freeze")
    farm.workers("one", torch=True)
    frame = weather()
    frame.iloc[50:60] = None
    run("gapfarm", "run", write_sweep(tmp_path, {"hill": frame}, models="DLinear", epochs=2))
    assert json.loads(run("gapfarm", "rank", "trial", "--json"))["recommended"] == "DLinear"
    run("gapfarm", "report", "trial")
    assert "Filled with DLinear" in run("gapfarm", "fill", "--sweep", "trial", "-o", "filled")
    assert "Filled with StationFill" in run("gapfarm", "fill", "hill.csv", "-o", "own.csv")
    said = run("gapfarm", "export", "hill.csv", "--sweep", "trial", "-o", "hill.zip")
    assert "without torch" in said
    assert "DLinear" in run("gapfarm", "fill", "hill.csv", "--bundle", "hill.zip", "-o", "b.csv")
