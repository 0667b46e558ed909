"""The kinds of value that the API's methods return, for a face that needs to name them."""

from gapfarm.store.queries import FailureGroup, JobDetails, Rows, Spell, Timeline
from gapfarm.store.workers import AbsentWorker
from gapfarm_orchestrator.report.display import DisplayTable
from gapfarm_orchestrator.sweeps.forecast import Forecast
from gapfarm_orchestrator.sweeps.status import Status

__all__ = [
    "AbsentWorker",
    "DisplayTable",
    "FailureGroup",
    "Forecast",
    "JobDetails",
    "Rows",
    "Spell",
    "Status",
    "Timeline",
]
