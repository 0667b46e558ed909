"""What the rehearsals share: Debian roots, wheels and tools, kept in a folder that git ignores.

Mirrors, proxies and certificates are those of this machine's apt and pip.
"""

import os
import platform
import shutil
import subprocess
from itertools import chain
from pathlib import Path

import tomli
from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]
CACHE = REPOSITORY / ".rehearsal_cache"


def run(*command, check=True, echo=True, **options):
    """Standard output, while standard error passes through."""
    if echo:
        print("+", *command, flush=True)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    done = subprocess.run(command, text=True, **streams, **options)
    assert not (check and done.returncode), f"exit status {done.returncode}:\n{done.stdout}"
    return done.stdout


def need(program, package):
    """A rehearsal was asked for by name, so it fails where a test would skip."""
    assert shutil.which(program), f"first run: apt install {package}"
    return program


def cached(name, build, *inputs):
    """The folder `name`. `build(folder, *inputs)` fills it, and again once the inputs change."""
    folder, stamp = CACHE / name, CACHE / f"{name}.inputs"
    with FileLock(CACHE / f"{name}.lock"):
        if not (folder.exists() and stamp.exists() and stamp.read_text() == repr(inputs)):
            stamp.unlink(missing_ok=True)
            remove(folder)
            folder.mkdir()
            build(folder, *inputs)
            stamp.write_text(repr(inputs))
    return folder


def remove(folder):
    """Unlike `shutil.rmtree`, this stays out of anything that is still mounted inside."""
    run("rm", "--recursive", "--force", "--one-file-system", folder)


def copy_checkout(folder):
    """The working tree as it is now, without what git ignores."""
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
    for name in listing.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    return folder


def requirements():
    """Those of every extra too."""
    project = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    return [*project["dependencies"], *chain(*project["optional-dependencies"].values())]


def bootstrap(folder, packages, *options):
    """A root of this machine's Debian release."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    targets = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian", f"Codename: {release}"]
    mirrors = run("apt-get", *targets).split()
    assert mirrors, "apt knows no Debian mirror: run apt-get update"
    settings = folder.with_suffix(".apt.conf")
    settings.write_text(run("apt-config", "dump", "--no-empty", "Acquire"))
    options = [*options, f"--aptopt={settings}", f"--include={packages}"]
    run(need("mmdebstrap", "mmdebstrap"), *options, release, folder, mirrors[0])


def tools():
    """pip and uv on Debian's own Python, which is also the Python of every root."""

    def build(folder):
        run("/usr/bin/python3", "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--no-compile", "--upgrade", "pip", "uv")

    return cached("tools", build) / "bin"


def uv(*arguments, **options):
    """It can resolve for another platform and for the lowest versions, which pip cannot."""
    env = {"UV_CACHE_DIR": str(CACHE / "uv"), "UV_NATIVE_TLS": "1", "UV_PYTHON_DOWNLOADS": "never"}
    for line in run(tools() / "pip", "config", "list", echo=False).splitlines():
        setting, _, value = line.partition("=")
        if setting.endswith(".index-url"):
            env["UV_DEFAULT_INDEX"] = value.strip("'")
    return run(tools() / "uv", *arguments, env=env | dict(os.environ), **options)


def wheels():
    """All that pip may be asked for inside a root, at the versions of constraints.txt."""
    folder, pins = CACHE / "wheels", REPOSITORY / "constraints.txt"

    def fetch(_, wanted, __):
        pip = [tools() / "pip", "wheel", "--quiet", "--wheel-dir", folder, "--find-links", folder]
        run(*pip, "--constraint", pins, "pip", "hatchling", "editables", *wanted)

    # The wheels outlive a change of the inputs, so that only the new ones are fetched.
    cached("wheels-fetched", fetch, requirements(), pins.read_text())
    return folder
