"""What a sweep asks for: the keys of a sweep file, and their defaults. See docs/sweeps.md."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BeforeValidator, Field, NaiveDatetime, create_model, model_validator

from gapfarm.criteria import DEFAULT_PRICE, race_budgets
from gapfarm.data.quality.checks import QualityOptions
from gapfarm.data.read_options import ReadOptions
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S
from gapfarm.errors import InputError
from gapfarm.forms import Count, Duration, Form, Length, Many, Name, Price, listed, quantity
from gapfarm.gaps.scenario import Blocks, Scenario, Share
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry
from gapfarm.scoring.acceptance import AcceptanceRule

# The `[fit]` table: fitting on one stretch of data, and filling others.

DOUBLING_LEAD = 0.8
"""As long as the usual training stretch."""


class Fit(Form):
    on: Literal["station", "past", "composite"] = "station"
    station: Name | None = None
    """The one to fit on; by default, the first."""
    split: tuple[Share, Share, Share] = (0.8, 0.1, 0.1)
    """The study period's shares for training, validation and testing, in that order."""
    lead: Annotated[float, Field(ge=0, le=100)] | None = None
    """How much of the period is set aside before the study, as a multiple of the study's length."""
    train_on_lead: bool = False
    composites: dict[str, dict[str, str]] = {}
    """Set on submitting: for each target, the station that lends each variable."""

    @model_validator(mode="after")
    def _consistent(self) -> "Fit":
        if abs(sum(self.split) - 1) > 1e-9 or not self.split[0]:
            raise ValueError("split must add up to 1, with some of it for training")
        if self.station and self.on != "station":
            raise ValueError(f'station has no meaning with on = "{self.on}"')
        if self.lead == 0 and self._needs_lead:
            raise ValueError('on = "composite" and train_on_lead each need a lead above 0')
        return self

    @property
    def _needs_lead(self) -> bool:
        return self.train_on_lead or self.on == "composite"

    @property
    def label(self) -> str:
        return self.station or self.on

    def cuts(self, rows: int) -> tuple[int, int, int]:
        """The first rows of the study, of its validation stretch and of its test stretch."""
        lead = self.lead if self.lead is not None else DOUBLING_LEAD * self._needs_lead
        study = rows / (1 + lead)
        after = (1, sum(self.split[1:]), self.split[2])
        first, validation, test = (rows - round(study * share) for share in after)
        return first, validation, test


# The other tables, and the file as a whole.

PAPER_VARIABLES = ("air_temp", "rel_humidity", "wind_sin", "wind_cos")
DEFAULT_VARIABLES = ("air_temp", "rel_humidity", "wind_speed", "wind_sin", "wind_cos")
"""With the speed as a variable of its own, as `fill` has it."""

Seed = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0)]


class Source(Form, ReadOptions):
    """Where one entry of `stations` comes from, and how to read it."""

    files: Annotated[Many[str], Field(min_length=1)]
    """Paths or globs relative to the sweep file, or a stored station's name."""
    name: Name | None = None
    """Given a name, the files are parts of one station. Otherwise each is its own."""
    reference: Many[str] = ()
    """In place of the sweep's."""


def _source(given: Any) -> Any:
    return {"files": given} if isinstance(given, str) else given


def _one_a_rate(given: Any) -> list[Any]:
    """A scenario with a list of rates stands for one at each."""
    scenarios = []
    for each in listed(given):
        rates = each.get("rate") if isinstance(each, dict) else None
        scenarios += [each | {"rate": rate} for rate in rates] if type(rates) is list else [each]
    return scenarios


class Range(Form):
    """Any number from `low` to `high`; any whole number if both are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> "Range":
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a log range must lie above zero")
        return self

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


def _axis(given: Any) -> Any:
    if isinstance(given, dict | Range):
        return Range.model_validate(given)
    if not (choices := tuple(listed(given))):
        raise ValueError("needs at least one value")
    return choices


Axis = Range | tuple[Any, ...]
Pool = Literal["stations", "repeats", "none"]


class BestParams(Form):
    """What a search chose for one model in one case: a row of `gapfarm trials --best`."""

    model: str
    station: str
    scenario: str
    repeat: int
    params: dict[str, Any]
    pool: Pool = "none"


class Tune(Form):
    trials: Annotated[int, Field(strict=True, ge=0, le=1000)] = 8
    models: Annotated[Many[str], Field(min_length=1)] | None = None
    """Those of the sweep's models that are tuned. By default, all that have a search space."""
    sampler: Literal["random", "tpe"] = "random"
    pool: Pool = "stations"
    """Which cases share a search. "none" is the edge paper's search."""
    repeats_together: Count = 1
    """Set on submitting: how many repeats' test masks leave room for a shared search."""
    budget: Length | None = None
    """No trial starts once those of its search have taken this long."""
    check: bool = False
    """Whether the winner must also beat the compact configuration on a second mask."""
    objective: Literal["error", "price"] = "error"
    price: Price = DEFAULT_PRICE
    seed: Seed = 123
    gaps: Literal["test", "blocks"] = "blocks"
    """Whether trials are scored on gaps like the test's, or on `scatter` and a `block`."""
    scatter: Share = 0.03
    block: Length = 4 * DAY_S
    space: dict[str, dict[str, Annotated[Axis, BeforeValidator(_axis)]]] = {}
    start_from: str | None = None
    starts: tuple[BestParams, ...] = ()
    """The content of `start_from`, kept here for planners that do not have the file."""

    @model_validator(mode="after")
    def _has_candidates(self) -> "Tune":
        if not self.trials and not self.start_from:
            raise ValueError("trials = 0 only makes sense with start_from")
        return self

    @property
    def pooled(self) -> bool:
        return self.pool != "none"

    @property
    def adaptive(self) -> bool:
        """Whether a search's next trial depends on how its earlier ones ended."""
        return self.sampler == "tpe" or self.budget is not None

    def validation(self, test: Scenario) -> Scenario:
        """The gaps on which trials are scored, where the tuned model will face those of `test`."""
        if self.gaps == "test":
            return test
        block: Any = f"{self.block}s"
        return Blocks(scatter=self.scatter, block=block, wind_together=test.wind_together)

    def hidden_s(self, test: Scenario, observed_s: float) -> int:
        """How long all the validation masks of a case last together, scattered cells aside."""
        gaps = self.validation(test)
        each_s = gaps.block if isinstance(gaps, Blocks) else round(gaps.hidden_s(observed_s))
        return each_s * (1 + self.check) if self.trials else 0


_budgets: dict[str, Any] = {
    f"max_{name}": (quantity(row.unit) | None, None) for name, row in race_budgets().items()
}
_RaceBudgets: Any = create_model("_RaceBudgets", __base__=Form, **_budgets)


class Race(_RaceBudgets):
    """What a model must be good for to stay in a race: a price, and `max_time` and the like."""

    price: Price = DEFAULT_PRICE
    error_rate: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    """The chance, at most, that the race's pick scores over 2% worse than the full grid's."""
    caution: Positive = 1.0
    """Scales every standard error."""
    budget: Length | None = None
    """Once its rounds have run for this long by the clock, the race decides on what it has."""

    @property
    def budgets(self) -> dict[str, float]:
        """Those that are set, by name, such as "ram"."""
        limits = {name: getattr(self, f"max_{name}") for name in race_budgets()}
        return {name: limit for name, limit in limits.items() if limit}


class SweepSpec(QualityOptions, ReadOptions):
    """The keys of `ReadOptions` hold for every station that does not have its own."""

    name: Name
    stations: Annotated[Many[Annotated[Source, BeforeValidator(_source)]], Field(min_length=1)]
    preset: str | None = None
    as_fill: bool = False
    """Whether it benchmarks what `fill` will do. A file does, unless it names a preset.

    The defaults here are those without it, with which every earlier sweep was stored.
    """
    models: Annotated[Many[str], Field(min_length=1)] = ("all",)
    variables: Annotated[Many[str], Field(min_length=1)] | None = None
    step: Length = 15 * MINUTE_S
    """The grid's step, unless a station's own is coarser."""
    span: Length | None = None
    start: NaiveDatetime | None = None
    end: NaiveDatetime | None = None
    gaps: Annotated[Many[Scenario], Field(min_length=1), BeforeValidator(_one_a_rate)] = (Blocks(),)
    prefill: Length | None = None
    """The record's own gaps up to this long are bridged before a model sees it."""
    neighbours: bool = False
    """Whether each station's models see the other stations too."""
    reference: Many[str] = ()
    """Paths or globs of reanalysis or model data, which the models see and nothing scores."""
    fit: Fit | None = None
    acceptance: dict[str, AcceptanceRule] = {}
    repeats: Annotated[Count, Field(le=10_000)] = 3
    seed: Seed = 42
    epochs: Count | None = None
    batch_size: Count | None = None
    window: Length = DAY_S
    stride: Length = 6 * HOUR_S
    params: dict[str, dict[str, Any]] = {}
    hardware: Many[Name] = ()
    measure: Literal["all", "first"] | None = None
    """Which jobs' costs are measured: see `measures`."""
    helpers: Many[Name] = ()
    """The classes that run the accuracy-only jobs."""
    deployed: bool = False
    """Whether to measure the models as deployed too. A file does, unless it names a preset."""
    timeout: Length = 4 * HOUR_S
    timeouts: dict[str, Annotated[Duration, Field(gt=0)]] = {}
    memory_limit_mb: Positive | None = None
    tune: Tune | None = None
    race: Race | None = None
    smoke: bool = False
    """Set by `run --smoke`: the rows are of their own kind, and are never ranked."""
    code: dict[Name, str] = Field(default={}, repr=False)
    """Set on submitting: the text of each model that is one file, by the model's name."""
    awaits_consent: Literal[True] | None = None
    """Set by `import`: nobody here has yet allowed that code to run."""

    @model_validator(mode="after")
    def _consistent(self) -> "SweepSpec":
        if self.start and self.end and self.start >= self.end:
            raise ValueError("start must come before end")
        if self.stride > self.window:
            raise ValueError("stride must not exceed window, or some rows are never trained on")
        if self.neighbours and self.fit and self.fit.on != "past":
            raise ValueError(
                f'neighbours cannot be combined with fit.on = "{self.fit.on}": '
                "the fit would see its targets' hidden values"
            )
        if not self.has_reference and any(source.reference for source in self.stations):
            raise ValueError("reference: give every station one, or none")
        if self.has_reference and self.fit and self.fit.on != "past":
            raise ValueError(
                f'reference cannot be combined with fit.on = "{self.fit.on}": '
                "what a model learns of one place's reference does not hold at another"
            )
        for key, names in {
            "gaps": [scenario.label for scenario in self.gaps],
            "variables": list(self.variables or ()),
            "hardware": list(self.hardware),
            "helpers": list(self.helpers),
        }.items():
            if repeated := {name for name in names if names.count(name) > 1}:
                raise ValueError(f'{key}: "{min(repeated)}" appears twice')
        return self

    @property
    def has_reference(self) -> bool:
        return all(source.reference or self.reference for source in self.stations)

    def entry(self, model: str) -> Entry:
        """That of one of its files, or else the catalogue's."""
        return catalogue.entry(model, self.code.get(model))

    def known_entries(self) -> dict[str, Entry]:
        """The catalogue and its own files. This machine may lack a plug-in among its models."""
        known = catalogue.entries()
        for name in self.code:
            with suppress(InputError):  # It was written for a later Python than this one.
                known[name] = self.entry(name)
        return known

    def read_options(self, source: Source, *, is_one_station: bool) -> ReadOptions:
        """What is said of one station overrules its file. What is said of several never does."""
        keys = set(ReadOptions.model_fields)
        shared, own = (
            each.model_dump(include=keys, exclude_defaults=True) for each in (self, source)
        )
        return ReadOptions(**shared).as_defaults(ReadOptions(**own), firm=is_one_station)

    def measures(self, role: str, repeat: int, *, sensor: bool) -> bool:
        """Whether a job is measured, on a class with or without a power sensor."""
        if self.measure == "all" or (sensor and self.follows_sensor):
            return True
        if role in ("trial", "check"):
            return self.tune is not None and self.tune.objective == "price"
        return repeat == 0

    @property
    def follows_sensor(self) -> bool:
        """Whether a class with a power sensor measures every job, and others the first repeat."""
        return self.measure is None and not self.helpers

    def timeout_of(self, model: str) -> int:
        return self.timeouts.get(model, self.timeout)

    def compact_params(self, entry: Entry) -> dict[str, Any]:
        """The model's untuned configuration in this sweep."""
        common = {"epochs": self.epochs, "batch_size": self.batch_size}
        applicable = {key: value for key, value in common.items() if value and key in entry.params}
        return {**entry.params, **applicable, **self.params.get(entry.name, {})}

    def search_space(self, entry: Entry) -> dict[str, Axis]:
        """The catalogue's space less what `params` fixes, with `tune.space` laid over it."""
        if self.tune and self.tune.models and entry.name not in self.tune.models:
            return {}
        fixed = self.params.get(entry.name, {})
        offered = entry.space | (entry.further_space if self.tune and self.tune.pooled else {})
        inferred = {key: values for key, values in offered.items() if key not in fixed}
        if self.as_fill and self.epochs and "epochs" in inferred:
            # Or longer training would pass for a gain from tuning.
            fewer = (count for count in inferred["epochs"] if count < self.epochs)
            inferred["epochs"] = (*fewer, self.epochs)
        return {**inferred, **(self.tune.space.get(entry.name, {}) if self.tune else {})}


# Keys as the text of a TOML file.


def as_toml(keys: Mapping[str, Any]) -> str:
    return tomli_w.dumps(_stated(dict(keys)), multiline_strings=True)


def _stated(value: Any) -> Any:
    """TOML has no null, and an empty table says nothing."""
    if isinstance(value, dict):
        return {key: _stated(each) for key, each in value.items() if each not in (None, {}, [], ())}
    return list(map(_stated, value)) if isinstance(value, list) else value
