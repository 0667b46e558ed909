"""The live page."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import gapfarm
from gapfarm_orchestrator.cli.options import items, option
from gapfarm_orchestrator.cli.output import note

commands = typer.Typer()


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
