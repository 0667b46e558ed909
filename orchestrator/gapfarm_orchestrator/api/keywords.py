"""The keywords that several public functions share, listed so that editors and `help()` show them.

The code that uses a keyword checks its value. The Python reference takes its tables from here.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from gapfarm.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.data.loading import StationData
    from gapfarm_orchestrator.api.sweep import Sweep

P = ParamSpec("P")
T = TypeVar("T")


def spelled_out(function: Callable[P, T]) -> Callable[P, T]:
    """Shows a function's `**options: Unpack[...]` as one argument each, with None for absent."""
    written = signature(function)
    *named, rest = written.parameters.values()
    [options] = get_args(rest.annotation)
    kinds = options.__annotations__

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> T:
        given = {k: value for k, value in keywords.items() if value is not None or k not in kinds}
        return function(*args, **given)

    for name, kind in kinds.items():
        shown = getattr(kind, "__forward_arg__", kind)
        named.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=shown))
    call.__signature__ = written.replace(parameters=named)  # type: ignore[attr-defined]
    return call


class ReadingKeywords(TypedDict, total=False):
    columns: Mapping[str, str]
    """The column that holds a variable, or the `"timestamp"`: `{"air_temp": "Temp 2"}`"""
    units: Mapping[str, str]
    """The unit in which the file holds a variable: `{"air_temp": "degF"}`"""
    time_zone: str
    """The file's clock: `"Europe/Berlin"` or `"UTC-05:00"`"""
    date_order: Literal["dmy", "mdy", "ymd"]
    """The order of day, month and year: `"dmy"`, `"mdy"` or `"ymd"`"""
    station: str
    """One station of a table that holds several: `"JFK"`"""
    site: Sequence[float] | str
    """[Where the station is](docs/sunlight.md#the-site), as latitude, longitude and perhaps
    metres: `(46.8, 10.8, 2659)`"""


class CheckingKeywords(ReadingKeywords, total=False):
    marks: PathLike | Sequence[Mapping[str, Any]]
    """Periods that you [know to be bad or good](docs/quality.md#overruling-the-checks)"""
    skip_checks: Sequence[str]
    """The [checks](docs/quality.md) to leave out, or `"all"`"""


class RankingKeywords(TypedDict, total=False):
    max_ram: float | str
    """A budget for peak memory, in MB: `800`"""
    max_time: float | str
    """A budget for time, as a duration or in seconds: `"5min"` or `0.5`"""
    max_power: float | str
    """A budget for mean power, in W: `10`"""
    max_energy: float | str
    """A budget for energy, in J: `500`"""
    max_mae: float
    """A budget for MAE, in z-units: `0.6`"""
    max_error: Mapping[str, float]
    """Budgets for MAE, each in its variable's own unit: `{"air_temp": 1.5}`"""
    max_bias: Mapping[str, float]
    """Budgets for the size of the [default fill's](docs/ranking.md#totals-and-extremes) bias, in
    each variable's unit: `{"air_temp": 0.3}`"""
    max_total_error: Mapping[str, float | str]
    """How far each ratio of totals may be from 1: `{"rain": "15%"}`"""
    max_spread_error: Mapping[str, float | str]
    """How far each ratio of spreads may be from 1: `{"wind_speed": 0.2}`"""
    max_extremes_error: Mapping[str, float]
    """Budgets for the error of daily extremes, in each variable's unit: `{"air_temp": 1.5}`"""
    price: float | str
    """The extra error that ten times the cost counts as: `"20%"` or `0.2`. By default the
    race's, or else 10%"""
    price_on: str
    """The cost that is priced, such as `"energy"`; `"time"` by default"""
    floor: float
    """The cost below which a model is free; by default 1 s or 5 J"""
    deploy: Literal["train", "impute"]
    """`"impute"` ranks the costs [as deployed](docs/ranking.md#as-deployed). The default,
    `"train"`, counts a fit and an impute"""
    every: float | str
    """How often such a board fills, for the energy of a day: `"1h"`. By default 15 minutes"""
    tuned: bool
    """Whether tuned results are ranked. By default they are, if the sweep has any"""
    hardware: str
    """Only this hardware class, or several joined by commas: `"orin-nano-25w"`"""
    criteria: Sequence[str]
    """The criteria of TOPSIS, MARCOS and SPOTIS: `["mae", "energy_j", "rain_total_ratio"]`"""
    benefit: Sequence[str]
    """The criteria of which more is better: `["r2"]`"""
    weights: Mapping[str, float]
    """Your own weights for the criteria: `{"mae": 2, "time_s": 1}`"""
    alpha: float
    """Entropy's share of its blend with CRITIC; 0.5 by default"""
    bounds: Mapping[str, tuple[float, float]]
    """Fixed bounds for SPOTIS: `{"mae": (0, 1)}`"""
    log_scale: bool
    """`True` compares the logarithms of costs"""


class ModelKeywords(TypedDict, total=False):
    params: Mapping[str, Any]
    """A dict of the model's parameters, such as `{"epochs": 20}`"""
    window: str
    """A network's window; by default `"24h"`, or eight steps if those are longer"""
    variables: Sequence[str]
    """The names to fill. By default the standard variables that have readings"""
    neighbours: "Sequence[StationData]"
    """A list of nearby stations. They share `date_order`, and `time_zone` unless they state their
    own"""
    reference: "PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]"
    """[Reanalysis or model data](docs/filling.md#a-reference) for the place: a path, a DataFrame,
    or a list of them"""
    accept_code: bool
    """Whether a sweep's [model file](docs/own-model.md#on-a-farm) may run in this process. By
    default it may if you submitted it, and `False` leaves it to the workers"""
    on_workers: bool
    """With `sweep`, fits on the farm's workers even if this machine could"""


class NetworkKeywords(ModelKeywords, CheckingKeywords, RankingKeywords, total=False):
    sweep: "str | Sweep"
    """A sweep whose pick and parameters are used: a `Sweep`, or the name of one in the
    environment's farm"""


class SweepKeywords(ModelKeywords, CheckingKeywords, RankingKeywords, total=False):
    progress: Callable[[Any], None] | None
    """A callback as for [`sweep.wait`](docs/python.md#a-sweep), for a fill that runs on the
    workers. `fill_network` also calls it as each station ends, with an object that has `ended` and
    `total`"""


class FillKeywords(NetworkKeywords, SweepKeywords):
    """Both of the above. `fill_network` names its own `progress`, and `fill_sweep` its `sweep`."""


class WorkerKeywords(TypedDict, total=False):
    """The options of `gapfarm worker`."""

    name: str
    hardware: str
    device: Literal["auto", "cpu", "cuda"]
    threads: int
    slots: int
    cool_to: float
    meter: str
    torch: bool
    accept_code: bool
