"""What stands above every tab of a sweep."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from gapfarm.sweep_spec import SweepSpec
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.values import Status
from gapfarm_orchestrator.web.answers import Answer
from gapfarm_orchestrator.web.screens import Page

T = TypeVar("T")


@dataclass(frozen=True)
class Head:
    status: Status
    spec: SweepSpec
    serial: int
    fingerprint: str

    @property
    def tunable(self) -> list[str]:
        """Of its models that this machine knows."""
        known = self.spec.known_entries()
        models = [known[name] for name in self.spec.models if name in known and self.spec.tune]
        return [entry.name for entry in models if self.spec.search_space(entry)]

    @property
    def when(self) -> dict[str, Any]:
        """When to work out again what rests on its results. Its last ones are not kept waiting."""
        return {"version": self.fingerprint, "eager": self.status.settled}


def ask_head(page: Page, name: str) -> Answer[Head]:
    return page.find("sweep", _head, name)


def ask_counts(
    page: Page, head: Answer[Head], work: Callable[..., T], *arguments: Hashable
) -> Answer[T]:
    """For what changes as jobs start, too. Once the sweep is at rest, it is asked one last time."""
    at_rest = head.value.when if head.value and head.value.status.settled else {}
    return page.ask(work, *arguments, **at_rest)


def _head(farm: Farm, name: str) -> Head:
    sweep = farm.sweep(name)
    status = sweep.status()  # First, so that a finished sweep never has an earlier fingerprint.
    return Head(status, SweepSpec.model_validate(sweep.spec()), sweep.serial(), sweep.fingerprint())
