"""Follows the guides in docs/guides. As `make tutorial`, it rewrites their output and pictures.

Run that on an idle machine, or the guides will show slow and disturbed jobs.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import tomli

from tests.manual import pictures
from tests.manual.pages import GUIDES, ROOT, blocks, python, shell

FOLLOWED = ("fill-a-file", "choose-a-model", "benchmark-your-own", "run-in-the-field")
"""In this order, in one folder. The guide to a farm needs boards."""
NOT_RUN = ("pip install", "make install", "ridge.dat")
"""These mark the blocks that install gapfarm, or that stand for the reader's own station."""
PROGRESS = re.compile(r"^\w+: \d+/\d+.*\n", re.MULTILINE)
"""A terminal shows these lines as one bar."""


def follow(page):
    """In the working folder. Returns each `text` block, with what was printed last before it."""
    shutil.copy(ROOT / "docs" / "tutorial" / "newark.dat", ".")
    outputs, names, printed = {}, {}, ""
    for block in blocks(page):
        if block.language == "text":
            outputs[block] = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
        elif block.language == "toml":
            Path(f"{tomli.loads(block.code)['name']}.toml").write_text(block.code, encoding="utf-8")
        elif block.file_name:
            Path(block.file_name).write_text(block.code, encoding="utf-8")
        elif block.language == "python":
            printed = python(block.code, names)
        elif not any(mark in block.code for mark in NOT_RUN):
            for said in map(shell, block.lines):
                printed = PROGRESS.sub("", said.err) + said.out or printed
    return outputs


def refresh():
    for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["GAPFARM_HOME"] = str(Path(folder, "home"))
        os.chdir(folder)
        for name in FOLLOWED:
            page = GUIDES / f"{name}.md"
            text = page.read_text(encoding="utf-8")
            for block, output in reversed(follow(page).items()):
                text = text[: block.span[0]] + output + text[block.span[1] :]
            page.write_text(text, encoding="utf-8")
        pictures.draw(GUIDES)


if __name__ == "__main__":
    refresh()
