"""The plug-in behind `make test-quick`, which runs what needs no server, torch or browser.

Nobody keeps a list of those tests. Python tells an audit hook of every import and of every program
that it starts, and a test is skipped at the moment when it, or a fixture of its, asks for something
slow. The hook cannot skip for a test's own subprocess or thread. So such a test is marked `slow` by
hand, and one that should have been fails here, since its subprocess cannot import torch. The few
tests that compute for over five seconds have the same mark.
"""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

SLOW_MODULES = {"torch", "playwright"}
SLOW_PROGRAMS = re.compile(
    r"\b(initdb|redis-server|gapfarm_worker|-m venv"
    r"|gapfarm_orchestrator(\.sweeps\.run| (run|serve|ui|worker)))\b"
)


def skip_if_slow(event, arguments):
    if event == "import" and arguments[0] in SLOW_MODULES:
        pytest.skip(f"needs {arguments[0]}", allow_module_level=True)
    if event == "subprocess.Popen":
        command = " ".join(map(str, arguments[1]))
        if found := SLOW_PROGRAMS.search(command):
            pytest.skip(f"starts {found[0]}")


def pytest_configure(config):
    sys.addaudithook(skip_if_slow)
    settings.register_profile("fewer", settings.default, max_examples=20)
    settings.load_profile("fewer")
    config.add_cleanup((folder := TemporaryDirectory()).cleanup)
    config.no_torch = Path(folder.name)
    (config.no_torch / "torch.py").write_text(
        'raise SystemExit("this test needs torch, so mark it with @pytest.mark.slow")'
    )


def pytest_collection_finish(session):
    """Only now, or the processes that pytest starts for itself would find that torch too."""
    paths = [str(session.config.no_torch), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow"):
        pytest.skip("is marked slow")
