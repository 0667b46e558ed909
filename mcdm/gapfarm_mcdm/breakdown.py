"""Winners within parts of a sweep: each station, scenario, variable and length of gap."""

from dataclasses import dataclass

from gapfarm_mcdm.contest import Contest, by_means, by_price, with_intervals
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.gaps import LENGTHS_S
from gapfarm_mcdm.preferences import Preferences


@dataclass(frozen=True)
class Part:
    """The price rule on one part's errors, among the models that have all of its cases."""

    name: str
    winner: str | None
    tied: tuple[str, ...] | None
    most_accurate: str | None
    gaps: int
    cells: int
    contest: Contest
    mae_loss: float | None
    score_loss: float | None
    """How much higher the network's pick is here than this part's, as a share of the latter."""


@dataclass(frozen=True)
class Breakdown:
    stations: tuple[Part, ...] = ()
    scenarios: tuple[Part, ...] = ()
    variables: tuple[Part, ...] = ()
    gap_lengths: tuple[Part, ...] = ()


def break_down(evidence: Evidence, network: Contest, preferences: Preferences) -> Breakdown:
    complete = evidence.complete()
    breaches = [breach for standing in network.standings for breach in standing.breaches]

    def of_cases(name: str, part: Evidence) -> Part:
        return _part(name, part, by_means(part, preferences), network, preferences)

    def of_cells(parts: dict[str, Evidence]) -> tuple[Part, ...]:
        return tuple(
            _part(name, part, by_price(part.means(), breaches, preferences), network, preferences)
            for name, part in parts.items()
            if part.cases and part.models
        )

    return Breakdown(
        stations=tuple(of_cases(name, evidence.at_station(name)) for name in evidence.stations),
        scenarios=tuple(of_cases(name, evidence.in_scenario(name)) for name in evidence.scenarios),
        variables=of_cells({name: complete.of_variable(name) for name in complete.units}),
        gap_lengths=of_cells({name: complete.of_length(name) for name in LENGTHS_S}),
    )


def _part(
    name: str, evidence: Evidence, contest: Contest, network: Contest, preferences: Preferences
) -> Part:
    contest, _ = with_intervals(contest, evidence, preferences)
    fitting = [standing for standing in contest.standings if not standing.breaches]
    closest = min(fitting, key=lambda standing: standing.figures["mae"], default=None)
    mae_loss = score_loss = None
    if network.winner and contest.pick and contest.pick.score:
        common = contest.of(network.winner)
        mae_loss = common.figures["mae"] / contest.pick.figures["mae"] - 1
        score_loss = (common.score or 0) / contest.pick.score - 1
    return Part(
        name=name,
        winner=contest.winner,
        tied=contest.tied,
        most_accurate=closest.model if closest else None,
        gaps=sum(int(gaps.count.sum()) for gaps in evidence.gaps),
        cells=sum(int(gaps.cells.sum()) for gaps in evidence.gaps),
        contest=contest,
        mae_loss=mae_loss,
        score_loss=score_loss,
    )
