"""Setting up a farm's host."""

from pathlib import Path
from typing import Annotated

import typer

from gapfarm_orchestrator.api.credentials import HOST_FILE, JOIN_FILE, set_up
from gapfarm_orchestrator.cli.output import note, say

commands = typer.Typer()

_HOW_TO_JOIN = f"""\
# The passwords are in {HOST_FILE}. Start the farm, or apply a change: docker compose up -d --build
#
# Copy {JOIN_FILE}, which holds the two settings below, to each machine. Then,
#   on a laptop:  set -a; . ./{JOIN_FILE}; set +a
#   on a board:   deploy/join.sh {JOIN_FILE}"""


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
    """Make a farm's passwords, and print what a laptop and a board need in order to join.

    Run it beside compose.yaml. Run again, it keeps the passwords, the address and TLS.
    """
    access = set_up(Path.cwd(), address, tls=tls)
    say(f"{_HOW_TO_JOIN}\n{access.join_settings}")
    say(f"# Read-only, for notebooks and Grafana:\n# {access.reader_url}")
    if access.address.is_loopback:
        note("\nOnly this machine can reach the farm. To let others in, add --address IP.")
    elif access.address.is_global and not access.broker_url.startswith("rediss:"):
        note(f"\n{access.address} is a public address, and traffic is plain until you add --tls.")
