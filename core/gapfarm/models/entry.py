"""An `Entry` describes one model: its name, its parameters, and what it needs in order to run.

It does so without importing the model. So a laptop without torch can list and plan every model.
"""

import hashlib
import math
import pkgutil
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

from gapfarm.durations import format_duration
from gapfarm.errors import FarmError, InputError, unknown
from gapfarm.models.interface import Model, Params, Setup
from gapfarm.wording import install_advice

Runtime: TypeAlias = Literal["pypots", "torch", "numpy", "chronos"]
Operation: TypeAlias = Literal[
    "matrix product", "convolution", "LSTM", "FFT", "Cholesky", "least squares"
]
"""What a build of torch may be unable to do on a GPU. "LSTM" stands for GRU layers too."""
Factory: TypeAlias = Callable[[Params, Setup], Model]
Space: TypeAlias = dict[str, tuple[Any, ...]]
"""The values that tuning may give each parameter."""
ParamRule: TypeAlias = Callable[[Params], str | None]
"""Says why a full set of parameters cannot work, or None."""

MAX_WINDOW_STEPS = 100_000
LACKS_LIBRARY = "which this machine lacks"
"""By these words in an error, a worker knows that another may yet run the job."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    """One model of the catalogue."""

    name: str
    family: str
    runtime: Runtime
    """The libraries that it needs, and so the fork server that runs it."""
    factory: Factory
    """A `Model` subclass, or `on_use("module:Class")` where importing that is slow."""
    fill_factory: Factory | None = None
    """The same model in NumPy alone, which `fill` runs, and so does a sweep outside the presets."""
    extra: str | None = None
    """An extra of gapfarm's that only it needs, named as the module that the extra brings."""
    download: Callable[[Params], object] | None = None
    """Fetches what the model will load, if need be. A worker calls it before the job, untimed."""
    groups: tuple[str, ...] = ()
    """The catalogue adds its family and, unless it needs an extra, "all"."""
    revision: int = 1
    """Raise it whenever results would change, so that stored ones are not reused."""
    params: Params = field(default_factory=dict)
    """The compact configuration, which suits any window length and column count."""
    optional: frozenset[str] = frozenset()
    """Parameters that a user may set, although `params` gives them no value."""
    space: Space = field(default_factory=dict)
    further_space: Space = field(default_factory=dict)
    """Laid over `space`, except in the edge paper's search."""
    promising: tuple[Params, ...] = ()
    """Points of those spaces that are tried before any is drawn, except in that search."""
    checkpoints: bool = False
    """Whether it has `Model.impute_earlier`, so that one trial serves several counts of epochs."""
    rules: tuple[ParamRule, ...] = ()
    warm_up: Mapping[str, Any] = field(default_factory=dict)
    """What to change in any configuration to make its fit as short as can be."""
    min_window_steps: int = 1
    uses_gpu: bool = False
    operations: tuple[Operation, ...] = ()
    """What it needs besides matrix products. A worker whose GPU fails at one declines it."""
    transfers: bool = False
    """Whether it can be fitted on one series, saved, and used on another."""
    needs_neighbours: bool = False
    gives_intervals: bool | None = None
    """Whether its imputations have bounds. None leaves that to be seen once it has run."""
    refits: bool = False
    """Whether `impute` repeats the fit when given any series but the fitted one."""
    cost: float = 1.0
    """Roughly the CPU seconds of a job on three weeks of 15-minute data; long jobs queue first."""
    caveat: str | None = None
    """What a reader of its results must know."""
    source: str | None = field(default=None, repr=False)
    """Set by gapfarm for a model in one file: its text."""
    source_hash: str | None = None
    """Set by gapfarm for such a file and for a plug-in, so that no edit keeps its old results."""

    @property
    def full_revision(self) -> int | str:
        """What tells its results from those of its other versions: 3, or "1+9f86d081884c7d65"."""
        return f"{self.revision}+{self.source_hash}" if self.source_hash else self.revision

    @property
    def accepts(self) -> frozenset[str]:
        return self.optional.union(self.params, self.space, self.further_space)

    @property
    def fills_with_torch(self) -> bool:
        return self.runtime != "numpy" and self.fill_factory is None

    @property
    def is_simple(self) -> bool:
        """Whether it is what one would try first, and so what a gain is measured against."""
        return self.family in ("naive", "baselines")

    @property
    def needs_of_gpu(self) -> tuple[Operation, ...]:
        return ("matrix product", *self.operations) if self.uses_gpu else ()

    @property
    def search_space_size(self) -> int:
        """The number of points in `space`, invalid ones included; 0 when not tunable."""
        return math.prod(map(len, self.space.values())) if self.space else 0

    @property
    def lacks_extra(self) -> bool:
        """Whether this machine lacks it."""
        return self.extra is not None and find_spec(self.extra) is None

    @property
    def extra_advice(self) -> str:
        assert self.extra
        return f"{self.name} needs the {self.extra} extra: {install_advice(self.extra)}"

    def check_extra(self) -> None:
        if self.lacks_extra:
            raise FarmError(self.extra_advice)

    def invalid(self, params: Params) -> str | None:
        """Why `params`, laid over the compact configuration, is known not to work."""
        for name, value in params.items():
            if name not in self.params and name not in self.accepts:
                return unknown("parameter", name, sorted(self.accepts))
            if reason := wrong_kind(name, value, self.params.get(name)):
                return reason
        full = {**self.params, **params}
        try:
            return next((reason for rule in self.rules if (reason := rule(full))), None)
        except Exception as error:  # a plug-in's code may raise anything
            problem = f"{type(error).__name__}: {error}"
            raise InputError(f"a rule of {self.name} raised {problem}, given {full}") from error

    def check_window(self, window_s: int, step_s: int) -> None:
        steps = max(1, round(window_s / step_s))
        if steps < self.min_window_steps:
            shortest = format_duration(self.min_window_steps * step_s)
            raise InputError(f"at this station's step, {self.name} needs a window of {shortest}")
        if steps > MAX_WINDOW_STEPS:
            raise InputError(
                f"a window of {format_duration(window_s)} is {steps:,} of this station's steps, "
                f"and the limit is {MAX_WINDOW_STEPS:,}"
            )

    def warm_up_params(self, params: Params) -> Params:
        return {**self.params, **params, **self.warm_up}

    def build(self, params: Params, setup: Setup, *, to_fill: bool = False) -> Model:
        """A new, unfitted model, with `params` laid over the compact configuration."""
        if reason := self.invalid(params):
            raise InputError(f"{self.name}: {reason}")
        factory = self.fill_factory if to_fill and self.fill_factory else self.factory
        return factory({**self.params, **params}, setup)


_KINDS: dict[type, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    str: ("text", (str,)),
    list: ("a list", (list,)),
}


def wrong_kind(name: str, value: Any, typical: Any) -> str | None:
    """Why `value` is not of the kind of the parameter's typical value, if it is not."""
    wanted, kinds = _KINDS.get(type(typical), (None, (type(value),)))
    if isinstance(value, float) and not math.isfinite(value):
        return f"{name} must be finite, not {value!r}"
    return None if type(value) in kinds else f"{name} must be {wanted}, not {reprlib.repr(value)}"


def on_use(path: str, *leading: Any) -> Factory:
    """A factory that imports "module:Class" only when called, and passes it `leading` first."""

    def build(params: Params, setup: Setup) -> Model:
        return pkgutil.resolve_name(path)(*leading, params, setup)

    build.__module__ = path.partition(":")[0]  # A plug-in's hash covers its factory's module.
    return build


def hash_of(source: str) -> str:
    """The start of what `sha256sum` prints for a file with this text."""
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()[:16]
