"""`python -m gapfarm_orchestrator` is the `gapfarm` command."""

from gapfarm_orchestrator.cli.app import main

main()
