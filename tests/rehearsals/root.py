"""The root that stands in for a board, a host and a base image.

Its pip has no index, and takes what it needs from /wheels, where `cache.wheels` is to be mounted.
"""

import os

from tests.deploy.board import add_strays
from tests.rehearsals.cache import bootstrap, cached, run, tools, wheels

TORCH = "/opt/torch"
"""A venv with torch, NumPy and the strays, as a board's owner would have."""
PYTHON = "/opt/python"
"""An empty venv, which stands in for the Python of a base image."""

_PACKAGES = "python3,python3-venv,systemd,systemd-sysv,dbus,sudo,make,postgresql,redis-server"
_PIP_CONF = "[global]\nno-index = yes\nfind-links = /wheels\n[install]\ncompile = no\n"


def root():
    assert os.geteuid() == 0, "this rehearsal makes containers, so run it as root"
    return cached("root", _build, _PACKAGES, _PIP_CONF)


def _build(folder, packages, pip_conf):
    bootstrap(folder, packages, "--variant=apt")
    (folder / "etc/pip.conf").write_text(pip_conf)
    (folder / "wheels").mkdir()

    def inside(*command):
        run("chroot", folder, *command, env={"PATH": "/usr/sbin:/usr/bin"})

    for venv in (TORCH, PYTHON):
        inside("python3", "-m", "venv", venv)
    site = next(folder.glob(f".{TORCH}/lib/*/site-packages"))
    install = ["pip", "install", "--no-index", "--find-links", wheels(), "--no-cache"]
    run(
        tools() / "uv", *install, "--python", tools() / "python", "--target", site, "torch", "numpy"
    )
    # Nothing can write here later, so this compiles what the workers will import.
    inside(f"{TORCH}/bin/python", "-c", "import torch._dynamo")
    add_strays(site)
