"""Benchmark gap-filling models for weather stations on the boards that will run them.

docs/python.md describes the Python API. Each name is imported when it is first used, so that a
program pays only for what it calls, and a worker never loads the orchestrator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gapfarm import errors as errors

if TYPE_CHECKING:
    from gapfarm.data.demo import DEMO as DEMO
    from gapfarm.release import version as version
    from gapfarm_orchestrator.api.catalogue import check_model as check_model
    from gapfarm_orchestrator.api.catalogue import list_models as list_models
    from gapfarm_orchestrator.api.credentials import make_credentials as make_credentials
    from gapfarm_orchestrator.api.farm import Farm as Farm
    from gapfarm_orchestrator.api.farm import results as results
    from gapfarm_orchestrator.api.filling import draws as draws
    from gapfarm_orchestrator.api.filling import export as export
    from gapfarm_orchestrator.api.filling import fill as fill
    from gapfarm_orchestrator.api.filling import fill_network as fill_network
    from gapfarm_orchestrator.api.filling import fill_sweep as fill_sweep
    from gapfarm_orchestrator.api.ranking import Comparison as Comparison
    from gapfarm_orchestrator.api.ranking import Ranking as Ranking
    from gapfarm_orchestrator.api.ranking import rank_matrix as rank_matrix
    from gapfarm_orchestrator.api.stations import inspect as inspect
    from gapfarm_orchestrator.api.stations import read as read
    from gapfarm_orchestrator.api.summaries import summarise as summarise
    from gapfarm_orchestrator.api.summaries import summarise_network as summarise_network
    from gapfarm_orchestrator.api.sweep import Sweep as Sweep
    from gapfarm_orchestrator.sweeps.presets import init as init
    from gapfarm_orchestrator.web.server import start_ui as start_ui

_NAMES = {
    "gapfarm.data.demo": ["DEMO"],
    "gapfarm.release": ["version"],
    "gapfarm_orchestrator.api.catalogue": ["check_model", "list_models"],
    "gapfarm_orchestrator.api.credentials": ["make_credentials"],
    "gapfarm_orchestrator.api.farm": ["Farm", "results"],
    "gapfarm_orchestrator.api.filling": [
        "draws",
        "export",
        "fill",
        "fill_network",
        "fill_sweep",
    ],
    "gapfarm_orchestrator.api.ranking": ["Comparison", "Ranking", "rank_matrix"],
    "gapfarm_orchestrator.api.stations": ["inspect", "read"],
    "gapfarm_orchestrator.api.summaries": ["summarise", "summarise_network"],
    "gapfarm_orchestrator.api.sweep": ["Sweep"],
    "gapfarm_orchestrator.sweeps.presets": ["init"],
    "gapfarm_orchestrator.web.server": ["start_ui"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
