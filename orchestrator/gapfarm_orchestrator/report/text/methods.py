"""A paper's methods paragraph and its references, written from what a sweep really ran."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapfarm.criteria import CRITERIA
from gapfarm.data.series import Series
from gapfarm.durations import format_duration
from gapfarm.gaps.own_gaps import FEWEST_GAPS
from gapfarm.gaps.scenario import Blocks, Faults, History, Outages, RandomCells, Scenario, Tail
from gapfarm.models import catalogue
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import count
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_mcdm.results.records import GapsFaced
from gapfarm_mcdm.uncertainty import DRAWS
from gapfarm_orchestrator.report.text.advice import costed_work
from gapfarm_orchestrator.report.text.conditions import USUAL_MIX
from gapfarm_orchestrator.report.text.words import amount, listed, percent

_REFERENCES = {
    "(Du, 2023)": "Du, W. (2023). PyPOTS: a Python toolkit for data mining on partially-observed "
    "time series. arXiv:2305.18811.",
    "(Arias-Muñoz et al., 2024)": "Arias-Muñoz, A. C., Cob-García, S. and Calvo-Valverde, L. A. "
    "(2024). Comparative analysis of traditional methods and a deep learning approach for "
    "multivariate imputation of missing values in the meteorological field. Tecnología en Marcha "
    "37(3), 33–47.",
    "(Diakoulaki et al., 1995)": "Diakoulaki, D., Mavrotas, G. and Papayannakis, L. (1995). "
    "Determining objective weights in multiple criteria problems: the CRITIC method. Computers & "
    "Operations Research 22(7), 763–770.",
    "(Hwang and Yoon, 1981)": "Hwang, C. L. and Yoon, K. (1981). Methods for multiple attribute "
    "decision making. In Multiple Attribute Decision Making. Springer.",
    "(Stević et al., 2020)": "Stević, Ž., Pamučar, D., Puška, A. and Chatterjee, P. (2020). "
    "Sustainable supplier selection in healthcare industries using a new MCDM method: MARCOS. "
    "Computers & Industrial Engineering 140, 106231.",
    "(Dezert et al., 2020)": "Dezert, J., Tchamova, A., Han, D. and Tacnet, J. M. (2020). The "
    "SPOTIS rank reversal free method for multi-criteria decision-making support. FUSION 2020.",
    "(Multi-Criteria Selection)": "Multi-Criteria Selection of Time-Series Imputation Models for "
    "Edge Deployment: A 46-Model Benchmark on Tropical Coastal Weather Stations Using an NVIDIA "
    "Jetson Orin Nano.",
}
"""By their citation in the text. Only those that it cites are listed."""
_CLASSIC = {
    "topsis": "TOPSIS (Hwang and Yoon, 1981)",
    "marcos": "MARCOS (Stević et al., 2020)",
    "spotis": "SPOTIS (Dezert et al., 2020)",
}
_NAMES = {
    "air_temp": "air temperature",
    "air_temp_max": "maximum temperature",
    "air_temp_min": "minimum temperature",
    "dew_point": "dew point",
    "rel_humidity": "relative humidity",
    "wind_speed": "wind speed",
    "wind_gust": "gusts",
    "wind_dir": "wind direction",
    "wind_sin": "the wind's east–west component",
    "wind_cos": "the wind's north–south component",
}
_STATIONS_NAMED = 6


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: list[str]

    @classmethod
    def of(cls, results: SweepResults, decision: Decision, version: str) -> "Methods | None":
        """Of the main hardware class. None until it has something to rank."""
        ranking = decision.main
        if not (ranking.by_price.models and ranking.completeness):
            return None
        cases = ranking.completeness.cases
        tested = {case.station: results.masked[case].series for case in cases}
        sentences = [
            *_data(tested, results.spec, version),
            *_gaps(results, ranking),
            *_models(results.spec, ranking),
            *_tuning(results, ranking),
            *_choice(decision),
        ]
        text = " ".join(sentences)
        return cls(text, sorted(full for cited, full in _REFERENCES.items() if cited in text))


def _data(tested: dict[str, Series], spec: SweepSpec, version: str) -> Iterator[str]:
    variables = dict.fromkeys(name for series in tested.values() for name in series.variables)
    yield (
        f"Gap-filling methods were compared with gapfarm {version} on {_named(list(variables))} at "
        f"{count(len(tested), 'station')}."
    )
    if spec.preset:
        source = (
            "Multi-Criteria Selection" if spec.preset == "edge46" else "Arias-Muñoz et al., 2024"
        )
        yield f"Settings not stated here were those of the protocol {spec.preset} ({source})."
    shares = {name: float(np.isfinite(series.values).mean()) for name, series in tested.items()}
    if len(tested) <= _STATIONS_NAMED:
        each = [
            f"{shares[name]:.1%} complete at {name} ({_period([series])}, {_steps([series])})"
            for name, series in tested.items()
        ]
        yield f"After quality control, the data were {listed(each, None)}."
    else:
        everywhere = list(tested.values())
        yield (
            f"After quality control, their data ({_period(everywhere)}, {_steps(everywhere)}) were "
            f"{min(shares.values()):.1%} to {max(shares.values()):.1%} complete."
        )


def _named(variables: Sequence[str]) -> str:
    return listed((_NAMES.get(name, name) for name in variables), None)


def _period(stations: Sequence[Series]) -> str:
    ends = np.array([series.stamps[[0, -1]] for series in stations]).astype("datetime64[D]")
    return f"{ends.min()} to {ends.max()}"


def _steps(stations: Sequence[Series]) -> str:
    steps = sorted({series.step_s for series in stations})
    return f"every {' or '.join(map(format_duration, steps))}"


def _gaps(results: SweepResults, ranking: HardwareRanking) -> Iterator[str]:
    assert ranking.completeness
    cases = ranking.completeness.cases
    masked = [results.masked[case] for case in cases]
    hidden = sum(int(each.mask.scored.sum()) for each in masked)
    observed = sum(int(np.isfinite(each.series.values).sum()) for each in masked)
    yield (
        f"In each of {count(len({case.repeat for case in cases}), 'repeat')}, observed values "
        f"({percent(hidden / observed)} on average) were hidden from every method alike, and the "
        "fills were scored against them."
    )
    ran = [each for each in results.spec.gaps if each.label in {case.scenario for case in cases}]
    kinds = [_scenario(each, [f for f in ranking.gaps if f.scenario == each.label]) for each in ran]
    yield f"The gaps were {'; and, in another scenario, '.join(kinds)}."
    if unlike := dict.fromkeys(each.station for each in ranking.gaps if each.unlike):
        yield f"Those are unlike the gaps that {listed(unlike)} really had."


def _scenario(scenario: Scenario, faced: Sequence[GapsFaced]) -> str:
    match scenario:
        case Blocks(scatter=scatter, block=block):
            parts = [f"{percent(scatter)} of the values at random"] if scatter else []
            parts += [f"a block of {format_duration(block)} in each variable"] if block else []
            return " and ".join(parts)
        case RandomCells(rate=rate):
            return f"{percent(rate)} of the values at random"
        case Outages(rate=rate):
            lengths = f"{format_duration(scenario.shortest)} to {format_duration(scenario.longest)}"
            return f"outages of every variable for {lengths} ({percent(rate)} of the values)"
        case Faults(rate=rate):
            return f"simulated faults of up to a day ({percent(rate)} of the values)"
        case History(rate=rate):
            return f"drawn from each station's real gaps ({percent(rate)} of the values)"
        case Tail(length=length):
            sensors = "every sensor" if scenario.every_sensor else "every other sensor"
            return f"the last {format_duration(length)} of {sensors}, with no later data"
    copies = (
        "copies of each station's real gaps, which kept their lengths and the variables that were "
        "missing together"
    )
    mixed = [each.station for each in faced if each.kind == "mix"]
    if len(mixed) == len(faced):
        return f"a standard mix, since no station had {FEWEST_GAPS} of its own: {USUAL_MIX}"
    if mixed:
        copies += f", but at {listed(mixed)}, with under {FEWEST_GAPS} of those, {USUAL_MIX}"
    return copies


def _models(spec: SweepSpec, ranking: HardwareRanking) -> Iterator[str]:
    models, entries = [each.model for each in ranking.by_price.models], catalogue.entries()
    known = [entries[model] for model in models if model in entries]
    yield f"The methods were {listed(models, None)}."
    if pypots := [
        entry.name
        for entry in known
        if "edge46" in entry.groups and not (spec.as_fill and entry.fill_factory)
    ]:
        yield f"Of these, {listed(pypots)} came from PyPOTS (Du, 2023)."
    if crossing := [name for name in ("EMB", "MissForest", "LSTM") if name in models]:
        yield f"{listed(crossing)} followed a cross-station study (Arias-Muñoz et al., 2024)."
    if "StationFill" in models:
        yield "StationFill is a Gaussian process in long gaps, and a corrected line in short ones."
    untuned = ranking.rows[~ranking.rows.tuned]
    if epochs := sorted({params["epochs"] for params in untuned.params if "epochs" in params}):
        yield f"Networks were trained for {' or '.join(map(str, epochs))} epochs."
    besides = ["the other stations' readings"] * spec.neighbours
    besides += ["reanalysis or model data"] * spec.has_reference
    if besides:
        yield f"The methods were also given {listed(besides)}."
    if spec.fit:
        source = {"past": "each station's earlier data", "composite": "a composite of the others"}
        yield f"Those that can be were fitted on {source.get(spec.fit.on, spec.fit.station)}."
    if ranking.dropped:
        yield from _race(ranking)
    if ranking.completeness and ranking.completeness.lacking:
        yield f"{listed(ranking.completeness.lacking)} lacked some results, and could not win."


def _tuning(results: SweepResults, ranking: HardwareRanking) -> Iterator[str]:
    tune, tuned = results.spec.tune, dict.fromkeys(ranking.rows.model[ranking.rows.tuned])
    if not (tune and tuned):
        return
    if not tune.trials:
        yield f"The parameters of {listed(tuned)} were taken from an earlier search."
        return
    kind = "of the same kind"
    if tune.gaps == "blocks":
        kind = f"of {percent(tune.scatter)} at random and a block of {format_duration(tune.block)}"
    yield (
        f"{listed(tuned)} had up to {count(tune.trials, 'configuration')} tried on other gaps "
        f"{kind}, while the values that tested the chosen one stayed hidden."
    )


def _choice(decision: Decision) -> Iterator[str]:
    ranking, preferences = decision.main, decision.preferences
    cost, pick = CRITERIA[preferences.cost], ranking.recommendation
    budgets = preferences.budgets or preferences.error_budgets or preferences.variable_budgets
    yield (
        f"Methods{' within the budgets' if budgets else ''} were ranked by mean absolute error "
        f"(MAE) in standard deviations of each variable, raised by "
        f"{percent(preferences.price_share)} for each tenfold of the {preferences.price_on} "
        f"{costed_work(preferences)} above {preferences.cost_floor:g} {cost.unit}, on the "
        f"hardware class {ranking.hardware}."
    )
    if pick:
        errors = (f"{amount(e.mae, e.unit)} in {_named([e.variable])}" for e in pick.errors)
        yield f"{pick.model} came first, with an MAE of {listed(errors, None)}."
    if pick and pick.mae_interval:
        yield f"Intervals come from a paired bootstrap ({DRAWS:,} draws) of repeats and gaps."
    if classic := ranking.classic:
        weights = "stated weights"
        if not preferences.weights:
            weights = "a blend of entropy and CRITIC weights (Diakoulaki et al., 1995)"
        methods = listed(_CLASSIC[name] for name in classic.ranks)
        yield f"Ranks by {methods}, with {weights}, are given for comparison."


def _race(ranking: HardwareRanking) -> Iterator[str]:
    """Every model by name, since a reviewer will ask what else was considered."""
    late = ranking.unexamined
    unrun = [model for model in ranking.unrun if model not in late]
    tried = [model for model in ranking.dropped if model not in (*unrun, *late)]
    if tried:
        yield f"A race on fewer cases or epochs had first dropped {listed(tried, None)}."
    if unrun:
        yield (
            "Going by their errors at other stations, and by those of similar models here, it did "
            f"not run {listed(unrun, None)}."
        )
    if late:
        yield f"Its time was up before it could rule out {listed(late, None)}."
