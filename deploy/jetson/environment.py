"""Install gapfarm into a new virtual environment that borrows this interpreter's torch.

    python3 environment.py FOLDER GAPFARM [PIP_ARGUMENT...]

A Jetson's CUDA torch is not on PyPI, and pip would gladly replace it with a CPU build. Here pip is
held to the installed version, and writes only inside FOLDER. Needs only the standard library.
"""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

OLDEST_NUMPY = (1, 26)


def numpy_constraint() -> str:
    """The board's own version where it will do, or else the one that suits every torch."""
    probe = "import numpy, torch; torch.from_numpy(numpy.ones(1))"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
        version = metadata.version("numpy")
        if tuple(map(int, version.split(".")[:2])) >= OLDEST_NUMPY:
            return f"numpy=={version}"
    return "numpy==1.26.*"


def build(folder: Path, gapfarm: str, *more: str) -> None:
    torch = metadata.distribution("torch")
    constraints = f"torch=={torch.version}\n{numpy_constraint()}\n"
    # With PYTHONPATH, pip would count on packages that the service cannot see.
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command: str | Path) -> None:
        subprocess.run(command, env=clean, check=True)

    run(sys.executable, "-m", "venv", folder)
    pip = (folder / "bin/python", "-m", "pip", "install")
    # JetPack 6's pip has an old resolver. gapfarm goes in now, or a copy beside torch would do.
    run(*pip, "--quiet", "--no-deps", "--upgrade", "pip", gapfarm)

    # --system-site-packages would miss a torch in a venv or, once HOME differs, in ~/.local.
    site_packages = next(folder.glob("lib/python*/site-packages"))
    (site_packages / "board-torch.pth").write_text(f"{torch.locate_file('')}\n")
    (folder / "constraints.txt").write_text(constraints)
    run(*pip, "--constraint", folder / "constraints.txt", gapfarm, *more)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]), *sys.argv[2:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # pip or venv has said why
