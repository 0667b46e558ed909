"""What models are compared on, and the price that tuning, racing and ranking share.

A criterion is one row of `CRITERIA`. Its budget options, in Python, on the command line and in a
race, its labels and its checks all follow from that row. A row of `BY_VARIABLE` stands for a
criterion for each variable, such as `rain_total_ratio`.
"""

from dataclasses import dataclass
from typing import Any, Literal

DEFAULT_PRICE = 0.10
"""The share by which a model's error is raised for each tenfold of its cost."""
MAX_PRICE = 10


@dataclass(frozen=True)
class Criterion:
    name: str
    """Its column in the `results` view, or in `variable_results`."""
    label: str
    unit: str = ""
    kind: Literal["error", "size", "cost"] = "cost"
    """A cost is measured on a board, and so depends on the board and on what else it was doing."""
    best: Literal["lowest", "highest"] | float = "lowest"
    """A number is the ideal value, such as 1 for a ratio. The distance from it is then judged."""
    budget: str | None = None
    """With "ram", it is limited by `max_ram=`, `--max-ram` and, for a cost, a race's `max_ram`."""
    peak: bool = False
    """Whether a budget must hold in every job, and not just on average at each station."""
    floor: float | None = None
    """Below this it is free. Only a cost with a floor can be priced."""
    impute_only: str | None = None
    """The criterion that takes its place on a board that only imputes."""

    @property
    def heading(self) -> str:
        unit = "z-units" if self.unit == "z" else self.unit
        return f"{self.label} ({unit})" if unit else self.label

    @property
    def noun(self) -> str:
        """The label within a sentence."""
        return self.label if self.label[:2].isupper() else self.label.lower()

    @property
    def symbol(self) -> str:
        """What follows a value. Z-units go without."""
        return "" if self.unit == "z" else self.unit

    @property
    def accumulates(self) -> bool:
        """Whether it grows with the length of a fit."""
        return self.unit in ("s", "J")

    @property
    def is_ratio(self) -> bool:
        return self.best == 1

    def of(self, variable: str) -> str:
        """The name that a row of `BY_VARIABLE` has for this variable."""
        return f"{variable}_{self.name}"

    def judged(self, values: Any) -> Any:
        """What budgets and rankings compare: a number or an array, or its distance from ideal."""
        return values if isinstance(self.best, str) else abs(values - self.best)


# An energy floor is what a Jetson, idling at about 5 W, spends over the time floor.
CRITERIA = {
    row.name: row
    for row in (
        Criterion("mae", "MAE", "z", kind="error", budget="mae"),
        Criterion("rmse", "RMSE", "z", kind="error"),
        Criterion("r2", "R²", kind="error", best="highest"),
        Criterion("n_parameters", "Parameters", kind="size"),
        Criterion("ram_mb", "RAM", "MB", budget="ram", peak=True),
        Criterion("fit_s", "Fit", "s"),
        Criterion("impute_s", "Impute", "s", floor=0.01),
        Criterion("time_s", "Time", "s", budget="time", floor=1.0, impute_only="impute_s"),
        Criterion("power_w", "Power", "W", budget="power", impute_only="impute_power_w"),
        Criterion("impute_power_w", "Impute power", "W"),
        Criterion(
            "energy_j", "Energy", "J", budget="energy", floor=5.0, impute_only="impute_energy_j"
        ),
        Criterion("net_energy_j", "Net energy", "J"),
        Criterion("impute_energy_j", "Impute energy", "J", floor=0.05),
    )
}

BY_VARIABLE = {
    row.name: row
    for row in (
        Criterion("bias", "Bias", kind="error", best=0, budget="bias"),
        Criterion("total_ratio", "Total ratio", kind="error", best=1, budget="total_error"),
        Criterion("spread_ratio", "Spread ratio", kind="error", best=1, budget="spread_error"),
        Criterion("extremes_mae", "Extremes error", kind="error", budget="extremes_error"),
    )
}
"""These judge the default fill. All but the ratios are in the variable's own unit."""


def by_variable(name: str) -> tuple[str, Criterion] | None:
    """The variable and the row that a name such as "rain_total_ratio" is made of."""
    rows = (row for row in BY_VARIABLE.values() if name.endswith(f"_{row.name}"))
    return next(((name.removesuffix(f"_{row.name}"), row) for row in rows), None)


def budgeted() -> dict[str, Criterion]:
    """The criteria that can be limited, by the name of their budget."""
    return {row.budget: row for row in CRITERIA.values() if row.budget}


def race_budgets() -> dict[str, Criterion]:
    """Those that a race can limit. A short fit says little about a full one's error."""
    return {name: row for name, row in budgeted().items() if row.kind == "cost"}


def costs() -> list[str]:
    return [row.name for row in CRITERIA.values() if row.kind == "cost"]
