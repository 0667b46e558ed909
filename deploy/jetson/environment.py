"""Install into a virtual environment that borrows this interpreter's torch, and nothing else.

    python3 environment.py FOLDER PIP_ARGUMENT...

A Jetson's CUDA torch is not on PyPI, and pip would gladly replace it with another build. Here pip
is held to the installed version, and writes only inside FOLDER. Whatever lies beside torch stays
out, since libraries import what they find, such as a torchvision that was built for another torch.
Needs only the standard library.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

OLDEST_NUMPY = (1, 26)
# Some builds of torch require their GPU libraries as packages, which are as good as a part of it.
GPU_LIBRARY = re.compile(r"(nvidia[-_]|cuda[-_]|(pytorch[-_])?triton)[\w.-]*", re.IGNORECASE)


def torch_packages() -> dict[str, metadata.Distribution]:
    """torch, and the installed GPU libraries that it requires, directly or through each other."""
    found, wanted = {}, ["torch"]
    while wanted:
        with suppress(metadata.PackageNotFoundError):
            package = metadata.distribution(wanted.pop())
            if package.name not in found:
                found[package.name] = package
                libraries = map(GPU_LIBRARY.match, package.requires or [])
                wanted += [library[0] for library in libraries if library]
    return found


def link(package: metadata.Distribution, links: Path) -> None:
    names = {file.parts[0] for file in package.files or []} - {"..", "__pycache__"}
    # The way to each file leads through the folder that names the package's version. So an upgrade
    # breaks the links, and results are never recorded under a version that did not compute them.
    record = next((name for name in names if name.endswith("-info")), None)
    if record is None:
        sys.exit(f"{package.name} has no list of its files: install it from a wheel, with pip")
    way = Path(str(package.locate_file(record))).resolve() / ".."
    for name in names:
        with suppress(FileExistsError):  # NVIDIA's packages share one folder.
            (links / name).symlink_to(way / name)


def borrow(packages: list[metadata.Distribution], folder: Path) -> None:
    """The links lie outside site-packages, so that pip never writes through them."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    site_packages = next(folder.glob("lib/python*/site-packages"))
    if (site_packages / "torch").exists():
        sys.exit(f"{folder} has a torch of its own. Remove {folder}, or activate it to use that.")
    links = folder / "borrowed"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    for package in packages:
        link(package, links)
    (site_packages / "board-torch.pth").write_text(f"{links}\n")


def numpy_constraint() -> str:
    """The board's own version where it will do, or else the one that suits every torch."""
    # ONNX Runtime 1.18.1, which is the one for these boards in pyproject.toml, needs NumPy 1.
    needs_numpy_1 = platform.machine() == "aarch64" and sys.version_info < (3, 11)
    probe = "import numpy, torch; torch.from_numpy(numpy.ones(1))"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
        version = metadata.version("numpy")
        release = tuple(map(int, version.split(".")[:2]))
        if release == OLDEST_NUMPY or (release > OLDEST_NUMPY and not needs_numpy_1):
            return f"numpy=={version}"
    return "numpy==1.26.*"


def build(folder: Path, *pip_arguments: str) -> None:
    packages = torch_packages()
    if not packages:
        sys.exit(
            f"{sys.executable} has no torch. Activate the venv that has one, or install NVIDIA's "
            "build for this JetPack (see docs/guides/set-up-a-farm.md)."
        )
    if Path(sys.prefix).resolve() != folder:
        borrow(list(packages.values()), folder)
    pins = [f"{name}=={package.version}" for name, package in packages.items()]
    (folder / "constraints.txt").write_text("\n".join([*pins, numpy_constraint(), ""]))

    # With PYTHONPATH, pip would count on packages that the service cannot see.
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pip = (folder / "bin/python", "-m", "pip", "install")
    # JetPack 6's pip has an old resolver.
    subprocess.run([*pip, "--quiet", "--upgrade", "pip"], env=clean, check=True)
    held = ("--constraint", folder / "constraints.txt")
    subprocess.run([*pip, *held, *pip_arguments], env=clean, check=True)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]).resolve(), *sys.argv[2:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # pip or venv has said why
