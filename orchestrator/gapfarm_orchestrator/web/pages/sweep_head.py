"""What stands above every tab of a sweep."""

from dataclasses import dataclass
from typing import Any

from gapfarm.models import catalogue
from gapfarm.sweep.spec import SweepSpec
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.sweeps.status import Status
from gapfarm_orchestrator.web.answers import Answer
from gapfarm_orchestrator.web.site import Page


@dataclass(frozen=True)
class Head:
    status: Status
    spec: SweepSpec
    fingerprint: str

    @property
    def tunable(self) -> list[str]:
        """Of its models that this machine knows."""
        known = catalogue.entries()
        models = [known[name] for name in self.spec.models if name in known and self.spec.tune]
        return [entry.name for entry in models if self.spec.search_space(entry)]

    @property
    def when(self) -> dict[str, Any]:
        """When to work out again what rests on its results. Its last ones are not kept waiting."""
        return {"version": self.fingerprint, "eager": self.status.settled}


def ask_head(page: Page, name: str) -> Answer[Head]:
    return page.find("sweep", _head, name)


def _head(farm: Farm, name: str) -> Head:
    sweep = farm.sweep(name)
    status = sweep.status()  # First, so that a finished sweep never has an earlier fingerprint.
    return Head(status, SweepSpec.model_validate(sweep.spec()), sweep.fingerprint())
