"""The kinds of job that a planner can ask of a worker, each described by a spec.

A spec is plain data, and holds all that decides the job's result. Its hash is the job's key, by
which two sweeps that ask for the same thing share one job.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.forms import Form
from gapfarm.gaps.drawing import FROM_PYGRINDER
from gapfarm.gaps.scenario import Scenario
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry, Runtime
from gapfarm.models.interface import Model, Setup
from gapfarm.release import PROTOCOL
from gapfarm.scoring.acceptance import AcceptanceRule

UNCOUNTED = ("mask", "deploy")
"""The kinds of job that a sweep's counts leave out, since they are no part of its grid."""
SUBMITTED_CODE = "submitted code"
DECLINED = "not "
"""Before the requirement of one file's jobs: a worker that accepts code cannot run this one."""


def fingerprint(*parts: Any) -> str:
    """A hash of JSON values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def most_chosen(choices: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The set of parameters that occurs most often; of several, the first."""
    votes = Counter(map(fingerprint, choices))
    return max(choices, key=lambda params: votes[fingerprint(params)])


def model_requirement(model: str, revision: int | str) -> str:
    """What a worker must declare in order to run a model's jobs."""
    return f"{model} revision {revision}"


def runtime_requirement(runtime: Runtime) -> str:
    """What a worker must declare in order to draw gaps with a runtime's libraries."""
    return f"the {runtime} runtime"


def code_requirement(runtime: Runtime) -> str:
    """What a worker declares if it accepts code: one ability for every model file of a runtime.

    The requirement of a file's jobs is this, then a colon, and then the file and its revision.
    """
    return f"{SUBMITTED_CODE} ({runtime})"


def default_window_s(step_s: int) -> int:
    """A day, or eight steps where a day has fewer: so eight days for a daily record."""
    return max(DAY_S, 8 * step_s)


class ModelConfig(Form):
    """A model and how it is set up, for a job, a fill or a bundle."""

    model: str
    params: dict[str, Any] = {}
    """Laid over the model's compact configuration."""
    seed: int = 42
    window_s: int = DAY_S
    stride_s: int = 6 * HOUR_S
    source: str | None = Field(default=None, repr=False)
    """The text of a model in one file. Only `build` runs it."""

    @property
    def entry(self) -> Entry:
        return catalogue.entry(self.model, self.source)

    @property
    def to_fill(self) -> bool:
        """Whether a worker builds the model as `fill` does: see `Entry.fill_factory`."""
        return False

    @property
    def runtime(self) -> Runtime:
        return "numpy" if self.to_fill and self.entry.fill_factory else self.entry.runtime

    def setup(self, device: str) -> Setup:
        return Setup(seed=self.seed, window_s=self.window_s, stride_s=self.stride_s, device=device)

    def build(self, device: str, *, to_fill: bool = False) -> Model:
        return self.entry.build(self.params, self.setup(device), to_fill=to_fill)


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

    @property
    def needs(self) -> dict[str, str]:
        """The keys of the jobs to wait for, by the role of their output."""
        return {}

    @property
    def reads(self) -> set[str]:
        """The digests of all the series that it works on."""
        return {self.series}


class MaskJob(_Spec):
    kind: Literal["mask"] = "mask"
    scenario: Scenario
    avoid: tuple[str, ...] = ()
    """The keys of the masks whose cells this one must leave alone, the test masks first."""
    tests: int | None = None
    """How many of those are test masks, whose cells stay hidden. It is set if they are several."""
    history: str | None = None
    """The whole record, for a scenario that copies its gaps."""

    @property
    def runtime(self) -> Runtime:
        return "pypots" if isinstance(self.scenario, FROM_PYGRINDER) else "numpy"

    @property
    def requirement(self) -> str:
        return runtime_requirement(self.runtime)

    @property
    def needs(self) -> dict[str, str]:
        return {f"avoid{index}": key for index, key in enumerate(self.avoid)}

    @property
    def reads(self) -> set[str]:
        return {self.series, self.history or self.series}


class ModelSpec(_Spec, ModelConfig):
    """What every job that runs a model says."""

    revision: int | str
    """See `Entry.full_revision`."""
    neighbours: str | None = None
    prefill_s: int | None = None
    as_fill: Literal[True] | None = None
    """Whether the model is built as `fill` builds it, and scored on what `fill` writes."""

    @property
    def to_fill(self) -> bool:
        return bool(self.as_fill)

    @property
    def requirement(self) -> str:
        if self.source is None:
            return model_requirement(self.model, self.revision)
        file = model_requirement(f"{self.model}.py", self.revision)
        return f"{code_requirement(self.runtime)}: {file}"

    @property
    def reads(self) -> set[str]:
        return {self.series, self.neighbours or self.series}


class FitJob(ModelSpec):
    """Fits a model and stores it, for others to impute with."""

    kind: Literal["fit"] = "fit"


class FillJob(ModelSpec):
    """Fills a record's real gaps, for a laptop that cannot run the model."""

    kind: Literal["fill"] = "fill"
    with_graph: Literal[True] | None = None
    """Whether the model comes back with its ONNX graph, for a bundle."""


class ModelJob(ModelSpec):
    """Imputes under a mask, and is scored. Without `fit`, it first fits on what the mask leaves."""

    kind: Literal["benchmark", "trial", "smoke"]
    mask: str
    fit: FitJob | None = None
    acceptance: dict[str, AcceptanceRule] | None = None
    checkpoints: tuple[int, ...] | None = None
    """Smaller counts of epochs at which a trial is scored too."""

    def setup(self, device: str) -> Setup:
        return replace(super().setup(device), checkpoints=self.checkpoints or ())

    @property
    def needs(self) -> dict[str, str]:
        return {"mask": self.mask} | ({"fit": self.fit.key} if self.fit else {})

    @property
    def reads(self) -> set[str]:
        return super().reads | (self.fit.reads if self.fit else set())


class DeployJob(ModelSpec):
    """Exports a model, and measures the real command that fills a masked series from its bundle."""

    kind: Literal["deploy"] = "deploy"
    mask: str
    fit: FitJob | None = None
    """Says what to fit on, if not on `series`."""
    neighbour_count: int = 0
    """How many stations `neighbours` holds. Any further columns are a reference's."""
    after: str | None = None
    """The key of a benchmark job. A model that fails or times out there is not tried again here."""

    @property
    def needs(self) -> dict[str, str]:
        return {"mask": self.mask} | ({"benchmark": self.after} if self.after else {})

    @property
    def reads(self) -> set[str]:
        return super().reads | (self.fit.reads if self.fit else set())


JobSpec = MaskJob | FitJob | FillJob | ModelJob | DeployJob
parse_job = TypeAdapter[JobSpec](Annotated[JobSpec, Field(discriminator="kind")]).validate_python
