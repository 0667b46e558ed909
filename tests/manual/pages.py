"""Finds the examples in the manual's pages, and runs them as a reader would."""

import io
import re
import shlex
import subprocess
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from tests.commands import COMMAND, Said, gapfarm

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs" / "guides"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str
    span: tuple[int, int]
    """Where the code is in the page's text."""

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file_name(self):
        """That of a Python block which the reader is to save. It opens with its name."""
        named = re.match(r"# (\w+\.py)\n", self.code)
        return named and named[1]

    @property
    def lines(self):
        """A shell block's commands, without their comments."""
        lines = self.code.replace("\\\n", "").splitlines()
        return [bare for line in lines if (bare := re.sub(r"(^|\s)#.*", "", line).strip())]


def blocks(page, language=None):
    text = page.read_text(encoding="utf-8")
    return [
        Block(page.name, text.count("\n", 0, found.start()) + 1, found[1], found[2], found.span(2))
        for found in FENCED.finditer(text)
        if language in (None, found[1])
    ]


def shell(line, expect=0):
    """Runs one line in the working folder: gapfarm in this process, and anything else in bash."""
    if not line.startswith("gapfarm "):
        return _in_a_process(["bash", "-o", "pipefail", "-c", line], expect)
    command, _, target = line.partition(" > ")
    words = shlex.split(command)[1:]
    if words[0] in ("worker", "doctor"):  # these replace their process
        return _in_a_process([*COMMAND, *words], expect)
    said = gapfarm(*words, expect=expect)
    if target:
        Path(target).write_text(said.out, encoding="utf-8")
    return said


def python(code, names):
    """Runs code among `names`, which gains what it defines. Returns what it printed."""
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def _in_a_process(command, expect):
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == expect, ended.stdout + ended.stderr
    return Said(ended.returncode, ended.stdout, ended.stderr)
