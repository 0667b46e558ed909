"""Every use case, once. Nothing here prints, exits or takes signals.

Slow libraries are imported where they are used, so that a command such as `status` stays quick.
"""

import logging

for package in ("gapfarm", "gapfarm_orchestrator"):
    logging.getLogger(package).addHandler(logging.NullHandler())
