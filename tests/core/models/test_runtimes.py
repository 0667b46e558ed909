"""What importing does, seen from fresh interpreters."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gapfarm.errors import FarmError
from gapfarm.models.runtimes import needs_worker_extra
from tests.deploy.board import add_strays

ROOT = Path(__file__).parents[3]


def python(code, cwd, **environment):
    env = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    return subprocess.run(
        [sys.executable, "-c", code], cwd=cwd, env=env, capture_output=True, text=True, check=False
    )


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from gapfarm.models import catalogue, runtimes
from tests.core.models.records import SETUP
runtimes.preload("numpy")
print(catalogue.entry("SAITS").search_space_size)
catalogue.entry("SAITS").build({}, SETUP)
"""


def test_without_torch_the_catalogue_is_readable_and_building_says_what_to_install(tmp_path):
    result = python(WITHOUT_TORCH, tmp_path)
    assert result.stdout == "8748\n"
    assert 'needs torch: run `pip install ".[worker]"`' in result.stderr


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise RuntimeError('no nms')", r"inner.py fails to import \(RuntimeError: no nms\)"),
        ("import ctypes; ctypes.CDLL('libabsent.so')", "inner.py fails to import .*libabsent.so"),
        ("from os import nothing", "inner.py fails to import .*'nothing'"),
        ("import absent_library", "needs absent_library: run `pip install"),
    ],
)
def test_a_failed_import_names_its_root_cause(tmp_path, monkeypatch, failure, cause):
    (tmp_path / "inner.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(FarmError, match=cause), needs_worker_extra():
        try:
            __import__("inner")
        except Exception as error:  # as transformers does
            raise ModuleNotFoundError("Could not import module 'GPT2Model'") from error


PRELOADED = """
import os, sys, torch
from gapfarm.models import catalogue, runtimes
from tests.core.models.records import SETUP, record

asked, home = [], os.environ["HOME"]
for name in ("is_available", "device_count", "_lazy_init"):
    setattr(torch.cuda, name, lambda name=name: asked.append(name) or 0)
count = torch.cuda.device_count
runtimes.preload("pypots")
assert not asked, asked
assert torch.cuda.device_count is count and os.environ["HOME"] == home

print("preloaded", file=sys.stderr)
before = set(sys.modules)
for name in ("Lerp", "TRMF", "DLinear"):
    entry = catalogue.entry(name)
    model = entry.build(entry.warm_up_params({}), SETUP)
    model.fit(record())
    model.impute(record())
late = set(sys.modules) - before
assert len(late) < 5, late  # torch._dynamo alone is hundreds
assert not {"accelerate", "chronos", "tensorflow", "torchvision"} & set(sys.modules)
"""


@pytest.mark.slow
def test_preloading_is_silent_and_complete_without_cuda_a_home_or_stray_libraries(
    tmp_path, tmp_path_factory
):
    add_strays(strays := tmp_path_factory.mktemp("site-packages"))
    home = tmp_path / "a-file"  # unwritable as a folder, even for root
    home.touch()
    before = set(tmp_path.iterdir())
    result = python(PRELOADED, tmp_path, HOME=str(home), PYTHONPATH=f"{ROOT}{os.pathsep}{strays}")
    assert result.returncode == 0, result.stderr
    assert result.stdout == ""
    assert result.stderr.startswith("preloaded")
    assert set(tmp_path.iterdir()) == before
