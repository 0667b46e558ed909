"""This gapfarm's version and commit, and the number of its way of running jobs."""

import json
import subprocess
from importlib import metadata
from pathlib import Path

PROTOCOL = 1
"""Raise it when a job of the same spec would be run, measured or scored differently."""

_CHECKOUT = Path(__file__).parents[2]


def version() -> str:
    """Returns the version and, where it is known, the commit."""
    number, commit = metadata.version("gapfarm"), _commit()
    return f"{number} (commit {commit[:7]})" if commit else number


def _commit() -> str | None:
    """Known in a git checkout, and where pip installed from a git URL."""
    if not (_CHECKOUT / "core" / "gapfarm").is_dir():
        origin = json.loads(metadata.distribution("gapfarm").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    try:
        ask = ["git", "--git-dir", str(_CHECKOUT / ".git"), "rev-parse", "HEAD"]
        return subprocess.check_output(ask, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
