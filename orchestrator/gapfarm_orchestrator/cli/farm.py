"""Commands that set up a farm, and run its processes: workers, the planner and the live page."""

import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import gapfarm
from gapfarm_orchestrator.cli.options import items, option
from gapfarm_orchestrator.cli.printing import JsonOption, console, note, print_json, say

commands = typer.Typer()

_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
_HOW_TO_JOIN = """\
# The passwords are in .env. Start the farm, or apply a change: docker compose up -d --build
#
# Copy farm.env, which holds the two settings below, to each machine. Then,
#   on a laptop:  set -a; . ./farm.env; set +a
#   on a board:   deploy/join.sh farm.env"""


@commands.command(context_settings=_PASS_ON, add_help_option=False)
def worker(context: typer.Context) -> None:
    """Take jobs from the farm, and measure them on this machine."""
    from gapfarm_orchestrator.sweeps.processes import worker_command

    os.execv(sys.executable, worker_command(*context.args))


@commands.command(context_settings=_PASS_ON, add_help_option=False)
def doctor(context: typer.Context) -> None:
    """Check that this board is fit to be a worker."""
    from gapfarm_orchestrator.sweeps.processes import doctor_command

    os.execv(sys.executable, doctor_command(*context.args))


@commands.command()
def workers(as_json: JsonOption = False) -> None:
    """List the live workers, with their offsets from the median board of their class."""
    from gapfarm_orchestrator.cli.progress import absence, workers_table

    farm = gapfarm.Farm()
    live = farm.worker_statuses()
    if as_json:
        print_json(list(map(asdict, live)))
        return
    if live:
        console().print(workers_table(live, offsets=True))
    else:
        say("No live worker.")
    if farm.settings.database_url:  # The embedded worker comes and goes with its sweeps.
        for absent in farm.absent_workers():
            say(absence(absent))


@commands.command()
def drain(worker: str) -> None:
    """Have a worker finish its job and leave."""
    gapfarm.Farm().drain(worker)
    say(f"{worker}: leaves once its job is done")


@commands.command()
def serve() -> None:
    """Plan the next jobs of every sweep, so that laptops can be closed."""
    from gapfarm.unattended import log_to_stderr

    farm = gapfarm.Farm()
    log_to_stderr(farm.settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        farm.serve()


@commands.command()
def migrate() -> None:
    """Upgrade the farm's database to this release. Back it up first."""
    from gapfarm.store.schema import REVISION

    farm = gapfarm.Farm()
    farm.migrate()
    say(f"{farm.db.location} has schema version {REVISION}")


@commands.command()
def credentials(
    address: Annotated[
        str | None,
        typer.Option(
            metavar="IP", help="This host's LAN address. Without one, the farm is on loopback."
        ),
    ] = None,
    tls: Annotated[
        bool, typer.Option("--tls", help="Require TLS; run deploy/host/certificate.sh first.")
    ] = False,
) -> None:
    """Make a farm's passwords and tokens, and print what a laptop and a board need to join.

    Run it beside compose.yaml. Run again, it keeps the passwords, the address and TLS.
    """
    access = gapfarm.make_credentials(Path.cwd(), address, tls=tls)
    say(f"{_HOW_TO_JOIN}\n{access.join_settings}")
    say(f"# Read-only, for notebooks and Grafana:\n# {access.reader_url}")
    say(f"\n# The live page:\n# {access.ui_url}\n# Read-only: {access.ui_read_only_url}")
    if access.address.is_loopback:
        note("\nOnly this machine can reach the farm. To let others in, add --address IP.")
    elif access.address.is_global and not access.broker_url.startswith("rediss:"):
        note(f"\n{access.address} is a public address, and traffic is plain until you add --tls.")


@commands.command()
def ui(
    port: Annotated[int | None, option("N", "By default 8750, or the next that is free.")] = None,
    address: Annotated[
        str, option("IP", "The address to listen on. By default only this machine can connect.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option("NAME", "A host name by which browsers may ask for the page.")
    ] = None,
    certificate: Annotated[Path | None, option("FILE", "Serve HTTPS, with --key.")] = None,
    key: Annotated[Path | None, option("FILE", "The certificate's private key.")] = None,
) -> None:
    """Serve the farm's live page, and print its address, token included."""
    from gapfarm.unattended import log_to_stderr

    farm = gapfarm.Farm()
    log_to_stderr(farm.settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    hosts = items(allow_host)
    with (
        suppress(KeyboardInterrupt),
        gapfarm.start_ui(
            farm, address=address, port=port, allow_hosts=hosts, certificate=certificate, key=key
        ) as page,
    ):
        print(f"The page:  {page.url}\nRead-only: {page.read_only_url}", flush=True)
        note("Ctrl-C stops the page. Sweeps go on without it.")
        while True:
            time.sleep(3600)
