"""Runs the suite with every library at the lowest version that pyproject.toml allows.

python -m tests.rehearsals.lowest PYTHON [PYTEST_ARGUMENT...]
"""

import os
import sys

from tests.rehearsals.cache import REPOSITORY, cached, run, uv


def environment(python):
    version = run(python, "-c", "import platform; print(platform.python_version())").strip()
    venv = cached(f"lowest-{version}", lambda folder: uv("venv", "--python", python, folder))
    pins, into = venv / "pins.txt", ["--quiet", "--python", venv / "bin/python"]
    lowest = ["--resolution", "lowest-direct", "--extra", "worker", "--extra", "chronos"]
    pins.unlink(missing_ok=True)  # uv would prefer what it holds.
    uv("pip", "compile", *into, *lowest, REPOSITORY / "pyproject.toml", "--output-file", pins)
    # The tools have no lower bounds, so they come at the newest versions that go with the rest.
    uv("pip", "install", *into, "--requirement", pins, "--editable", f"{REPOSITORY}[dev]")
    print(f"Python {version}, with the versions in {pins}", flush=True)
    return venv


if __name__ == "__main__":
    pytest = environment(sys.argv[1]) / "bin/pytest"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # uv compiles nothing as it installs.
    os.execv(pytest, [pytest, *sys.argv[2:]])
