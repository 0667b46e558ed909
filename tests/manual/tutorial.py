"""Follows docs/tutorial.md. As `make tutorial`, it rewrites the output that the page shows.

Run that on an idle machine, or the page will show slow and disturbed jobs.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

from tests.manual.pages import ROOT, blocks, python, shell

PAGE = ROOT / "docs" / "tutorial.md"
PROGRESS = re.compile(r"^newark: \d+/\d+.*\n", re.MULTILINE)
"""A terminal shows these lines as one bar."""


def follow():
    """In the working folder. Returns each `text` block, with what the block before it printed."""
    shutil.copy(ROOT / "docs" / "tutorial" / "newark.dat", ".")
    _installing, *steps = blocks(PAGE)
    outputs, names, printed = {}, {}, ""
    for block in steps:
        if block.language == "sh":
            printed = "".join(
                PROGRESS.sub("", said.err) + said.out for said in map(shell, block.lines)
            )
        elif block.language == "python":
            printed = python(block.code, names)
        elif block.language == "toml":
            Path("newark.toml").write_text(block.code, encoding="utf-8")
        else:
            lines = printed.splitlines()
            outputs[block] = "".join(f"{line.rstrip()}\n" for line in lines)
    return outputs


def refresh():
    for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["GAPFARM_HOME"] = str(Path(folder, "home"))
        os.chdir(folder)
        outputs = follow()
    text = PAGE.read_text(encoding="utf-8")
    for block, output in reversed(outputs.items()):
        text = text[: block.span[0]] + output + text[block.span[1] :]
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    refresh()
