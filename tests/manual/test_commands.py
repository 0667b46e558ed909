"""Checks, as far as it can, what the manual shows and test_examples.py cannot run.

That is whatever needs Docker, sudo, a board, a shared farm or the benchmark data. For those,
this shows only that the commands parse, and that the files and options they name exist.
tests/deploy and tests/acceptance run their parts on real servers.
"""

import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

import pytest
import typer

import gapfarm
from gapfarm_orchestrator.cli.app import app
from gapfarm_orchestrator.sweeps.sweep_file import read_sweep
from tests.manual.pages import FENCED, PAGES, ROOT, blocks, shell

SHELL_BLOCKS = [block for page in PAGES for block in blocks(page, "sh")]
COMMANDS = typer.main.get_command(app).commands
OTHER_PROGRAMS = (
    "docker",
    "git ",
    "down ",
    "deploy/",
    "sudo",
    "systemctl",
    "pip",
    "pytest",
    "python",
)

RELEASED = """\
gapfarm credentials --address 192.168.1.10 --tls
gapfarm serve
gapfarm demo
gapfarm run sweep.toml --detach
gapfarm retry coast
gapfarm retry coast --disturbed
gapfarm worker --name one --hardware orin --device cuda --threads 2 --cool-to 55
gapfarm doctor --json
gapfarm rank coast --max-power 10
gapfarm fill ridge.dat -o filled.csv --sweep coast --on-workers --max-ram 800 --price 20%
gapfarm fill ridge.dat -o filled.csv --column air_temp=T --unit air_temp=degF --station A
gapfarm fill ridge.dat -o filled.csv --time-zone Europe/Berlin --date-order dmy
gapfarm report coast -o coast.html --max-ram 800 --weights mae=2,time_s=1
gapfarm run benchmarks/sweeps/edge46.toml
gapfarm run benchmarks/sweeps/cross-station-a.toml
python -m benchmarks.racing live benchmarks/sweeps/grid-unseen.toml
python -m benchmarks.racing replay benchmarks/sweeps/grid.toml
deploy/join.sh farm.env
deploy/host/certificate.sh 192.168.1.10
make demo
make test
make lint
make bench
make test-jetpack6
make test-installs
"""
"""Of release 0.1.0. These must keep working, whatever the pages say later."""


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@cache
def flags_of(name):
    if name in ("worker", "doctor"):  # programs of their own, to which the options are passed on
        return flags(shell(f"gapfarm {name} --help").out)
    commands = [COMMANDS[name], *getattr(COMMANDS[name], "commands", {}).values()]
    return {flag for each in commands for p in each.params for flag in p.opts + p.secondary_opts}


def check(line):
    for path in re.findall(r"\b(?:deploy|benchmarks|docs|tests)/[\w./-]+", line):
        is_the_readers = path.startswith("benchmarks/data")  # the repository holds no public data
        assert is_the_readers or (ROOT / path).exists(), line
    if module := re.search(r"python -m (benchmarks\.\w+)", line):
        assert (ROOT / f"{module[1].replace('.', '/')}.py").exists(), line
    if line.startswith("make "):
        subprocess.run([*line.split(), "--dry-run"], cwd=ROOT, check=True, capture_output=True)
    if found := re.match(r"(?:\S*/)?gapfarm ([^>|]*)", line):
        name, *words = shlex.split(found[1])
        if name == "--version":
            return
        assert flags(line) <= flags_of(name), line
        COMMANDS[name].make_context(name, words)


@pytest.mark.parametrize("line", RELEASED.splitlines())
def test_a_released_command_parses(line):
    check(line)


@pytest.mark.parametrize("block", SHELL_BLOCKS, ids=str)
def test_a_shell_example_parses(block):
    subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
    for line in block.lines:
        check(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_option_in_the_text_exists(page):
    anywhere = {"--help", "--version"}.union(*map(flags_of, COMMANDS))
    if page.name == "benchmarks.md":  # which also names the options of the benchmarks' scripts
        for script in ROOT.glob("benchmarks/*.py"):
            anywhere |= flags(script.read_text(encoding="utf-8"))
    for code in re.findall(r"`([^`]+)`", FENCED.sub("", page.read_text(encoding="utf-8"))):
        if named := re.match(r"gapfarm\s+([a-z]+)", code):
            assert named[1] in COMMANDS and flags(code) <= flags_of(named[1]), code
        elif not code.startswith(OTHER_PROGRAMS):
            assert flags(code) <= anywhere | {"--"}, code


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    text = FENCED.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("benchmarks/sweeps/*.toml")), ids=lambda p: p.name
)
def test_a_benchmarks_sweep_file_is_valid_but_for_its_data(path):
    assert read_sweep(path).models


def test_the_demo_plans_the_twelve_models_that_the_readme_promises():
    """`make test-installs` runs it."""
    assert "benchmarks 12 models" in (ROOT / "README.md").read_text(encoding="utf-8")
    assert gapfarm.Farm().dry_run(gapfarm.DEMO).changes.new == 12 * 3 * 3


def test_what_the_farms_guide_runs_without_docker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell("gapfarm credentials --address 192.168.1.10")  # writes files, and contacts nothing
    shell("gapfarm credentials --tls")
    url = shell("set -a; . ./farm.env; set +a; echo $GAPFARM_BROKER_URL").out
    assert re.match(r"rediss://:\w+@192.168.1.10:6379/0\?ssl_cert_reqs=required", url)
    shell("gapfarm init")
    assert 'name = "sweep"' in Path("sweep.toml").read_text()
