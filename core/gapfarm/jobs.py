"""What the planner asks of a worker. A spec is plain data, and decides the job's result."""

import hashlib
import json
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from gapfarm.forms import Form
from gapfarm.gaps.scenario import Scenario
from gapfarm.store.schema import PROTOCOL


def fingerprint(*parts: Any) -> str:
    """A hash of JSON values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class _Spec(Form):
    series: str
    seed: int
    protocol: int = PROTOCOL

    @cached_property
    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.document)


class MaskJob(_Spec):
    kind: Literal["mask"] = "mask"
    scenario: Scenario
    avoid: tuple[str, ...] = ()
    """The keys of the masks whose cells this one must leave alone, the test mask first."""

    @property
    def needs(self) -> dict[str, str]:
        """The keys of the jobs to wait for, by the role of their output."""
        return {f"avoid{index}": key for index, key in enumerate(self.avoid)}


class ModelJob(_Spec):
    kind: Literal["benchmark", "trial", "smoke"]
    mask: str
    model: str
    revision: int
    params: dict[str, Any]
    window_s: int
    stride_s: int

    @property
    def needs(self) -> dict[str, str]:
        return {"mask": self.mask}


JobSpec = MaskJob | ModelJob
parse_job = TypeAdapter[JobSpec](Annotated[JobSpec, Field(discriminator="kind")]).validate_python
