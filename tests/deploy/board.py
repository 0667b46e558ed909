"""A stand-in for a Jetson: a root folder, commands that only take notes, and tiny packages.

Python, venv and pip are real. pip's only index offers a newer CPU torch and NumPy 2, as PyPI does.
"""

import getpass
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import tomli

REPOSITORY = Path(__file__).parents[2]
JOIN = REPOSITORY / "deploy" / "join.sh"
# NVIDIA's build for JetPack 6.0. It sorts below 2.2, being a pre-release.
BOARD_TORCH = "2.2.0a0+81ea7a4"

_TORCH = """
import numpy
def ones(size, device):
    assert {cuda} or device == "cpu", "Torch not compiled with CUDA enabled"
    return numpy.ones(size)
def from_numpy(array):
    assert numpy.__version__ < "{numpy_below}", "Numpy is not available"
"""
_NUMPY = """
class ones(int):
    sum = item = lambda self: self
"""
_GAPFARM = """
import os, sys
def main():
    print(*sys.argv[1:], "saw", os.environ["GAPFARM_DATABASE_URL"].rpartition("@")[2])
    print("with the meter:", os.environ["GAPFARM_METER"])
    return int(os.environ.get("DOCTOR_EXIT", 0))
"""
_COMMANDS = {
    "sudo": 'echo "sudo $*" >>"$JOIN_ROOT/../calls"; exec "$@"',
    "systemctl": """cd "$JOIN_ROOT/.."
        case $* in
            start*) touch active;; stop*) rm -f active;; is-active*) test -e active;;
            enable*--now*) touch enabled active;; disable*) rm -f enabled;;
        esac""",
    "id": f'if [ "$1" = -u ]; then echo "${{USER_ID:-1000}}"; else echo {getpass.getuser()}; fi',
}


def wheel(folder, name, version, code="", requires=(), scripts=""):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += ["Provides-Extra: worker", *(f"Requires-Dist: {each}" for each in requires)]
    files = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n{code}",
        f"{info}/METADATA": "\n".join(fields),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in files))
    return path


class Board:
    def __init__(self, folder, *, torch_in="venv", numpy="1.21.5", numpy_below="2", cuda=True):
        self.folder = folder
        self.root, self.index, commands = folder / "root", folder / "index", folder / "bin"
        for each in (self.root / "etc", self.index, commands):
            each.mkdir(parents=True)
        self.set_l4t(36)
        for name, script in _COMMANDS.items():
            (commands / name).write_text(f"#!/bin/sh\n{script}\n")
            (commands / name).chmod(0o755)

        self.site = self._make_python(torch_in)
        torch = _TORCH.format(cuda=cuda, numpy_below=numpy_below)
        self.install(wheel(folder, "torch", BOARD_TORCH, torch, ["cuda-toolkit", "sympy"]))
        self.install(wheel(folder, "cuda_toolkit", "13.0", requires=["nvidia-cublas==13.*"]))
        self.install(wheel(folder, "nvidia_cublas", "13.1"))
        self.install(wheel(folder, "sympy", "1.9"))
        self.install(wheel(folder, "numpy", numpy, _NUMPY))
        add_strays(self.site)
        wheel(self.index, "sympy", "1.14")
        wheel(self.index, "torch", "2.9.0", _TORCH.format(cuda=False, numpy_below="3"))
        for version in ("1.26.4", "2.1.0", "2.2.6"):
            wheel(self.index, "numpy", version, _NUMPY)

        self.env = {
            "PATH": f"{commands}:{folder}/venv/bin:/usr/bin:/bin",
            "HOME": str(folder),
            "JOIN_ROOT": str(self.root),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.index),
        }

    def _make_python(self, torch_in):
        """Returns the site-packages for torch: a venv's, or the user's."""
        venv = [sys.executable, "-m", "venv", "--without-pip", self.folder / "venv"]
        if torch_in == "venv":
            subprocess.run(venv, check=True)
            return next(self.folder.glob("venv/lib/*/site-packages"))
        subprocess.run([*venv, "--system-site-packages"], check=True)
        return Path(
            sysconfig.get_path("purelib", "posix_user", {"userbase": f"{self.folder}/.local"})
        )

    def install(self, package):
        with zipfile.ZipFile(package) as archive:
            archive.extractall(self.site)

    def set_l4t(self, major):
        release = f"# R{major} (release), REVISION: 4.3, GCID: 38968081, BOARD: generic\n"
        (self.root / "etc/nv_tegra_release").write_text(release)

    def release(self, *more_requirements):
        """A gapfarm wheel that asks for torch and NumPy exactly as the real one does."""
        project = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
        real = project["dependencies"] + project["optional-dependencies"]["worker"]
        requires = [each for each in real if each.startswith(("torch", "numpy"))]
        requires += more_requirements
        return wheel(self.folder, "gapfarm", "0.1.0", _GAPFARM, requires, "gapfarm = gapfarm:main")

    def join(self, *arguments, **env):
        return subprocess.run(
            [JOIN, *arguments], env=self.env | env, cwd=self.folder, capture_output=True, text=True
        )

    def worker_prints(self, expression, imports="numpy, torch"):
        """As under systemd: none of the user's environment, and another HOME."""
        code = f"import {imports}; print({expression})"
        command = [self.root / "opt/gapfarm/current/bin/python", "-c", code]
        return subprocess.check_output(command, env={"HOME": str(self.root)}, text=True).strip()

    def worker_finds(self, package):
        """The folder from which the worker would import it, if any."""
        spec = f"importlib.util.find_spec({package!r})"
        file = self.worker_prints(f"{spec}.origin if {spec} else ''", "importlib.util")
        return Path(file).resolve().parent if file else None

    def own_packages(self):
        files = [file for file in self.site.rglob("*") if file.is_file() and file.suffix != ".pyc"]
        return {file: file.read_bytes() for file in files}

    @property
    def running(self):
        return (self.folder / "active").exists()

    @property
    def starts_at_boot(self):
        return (self.folder / "enabled").exists()


def add_strays(site):
    """A torchvision that was built for another torch, and a TensorFlow that ends its importer."""
    strays = {
        "torchvision": 'raise RuntimeError("operator torchvision::nms does not exist")',
        "tensorflow": 'raise SystemExit("a stray TensorFlow was imported")',
    }
    for name, code in strays.items():
        package = wheel(site, name, "2.15.0", code)
        with zipfile.ZipFile(package) as archive:
            archive.extractall(site)
        package.unlink()
