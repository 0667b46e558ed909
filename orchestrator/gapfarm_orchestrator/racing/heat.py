"""One hardware class's race, worked out afresh from its job rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from gapfarm.models.entry import Entry
from gapfarm.store.links import Planned
from gapfarm.store.outcomes import Outcome
from gapfarm.sweep.race import Race
from gapfarm_orchestrator.planning.cases import Case
from gapfarm_orchestrator.racing import policy
from gapfarm_orchestrator.racing.policy import ROUNDS, Round, Showing


@dataclass(frozen=True)
class Heat:
    cases: Sequence[Case]
    hardware: str
    race: Race
    known: Mapping[str, Outcome]
    """What was planned before on this hardware, by slot."""

    def run(self, entries: Sequence[Entry]) -> tuple[list[Planned], list[Entry] | None]:
        """The screening jobs so far, and the finalists once they are known.

        The naive models cost nothing, and the pick's gain is measured from them, so they all stay.
        """
        screens: list[Planned] = []
        field, before = list(entries), dict[str, float]()
        for number, stage in enumerate(ROUNDS, start=1):
            jobs = {entry.name: self._jobs(entry, stage, number) for entry in field}
            found = {name: [self.known.get(job.slot) for job in own] for name, own in jobs.items()}
            ended = {name: [o for o in own if o and o.finished] for name, own in found.items()}
            if any(len(ended[name]) < len(own) for name, own in jobs.items()):
                return screens + [job for own in jobs.values() for job in own], None

            reasons = {name: "a job failed" for name in jobs if _any_failed(ended[name])}
            showings = {
                entry.name: self._showing(entry, stage, ended[entry.name], before.get(entry.name))
                for entry in field
                if entry.name not in reasons
            }
            reasons |= policy.dropped(showings, stage, self.race)
            for entry in list(field):
                own = jobs[entry.name]
                if entry.name in reasons and entry.family != "naive":
                    note = (
                        f"dropped after {self._name(entry, stage, number)}: {reasons[entry.name]}"
                    )
                    own = [replace(job, note=note) for job in own]
                    field.remove(entry)
                screens += own
            before = {name: ended[name][0].mae or 0 for name in showings}
        return screens, field

    def _jobs(self, entry: Entry, stage: Round, number: int) -> list[Planned]:
        params = self.cases[0].spec.compact_params(entry)
        if epochs := self._epochs(entry, stage):
            params["epochs"] = epochs[0]
        jobs = [
            case.model_job("screen", self.hardware, entry, params, trial=number)
            for case in self._sample(stage)
        ]
        # With the key in the slot, an edited sweep never reads the outcome of another job.
        return [replace(job, slot=f"{job.slot}{number}/{job.job.key[:16]}") for job in jobs]

    def _sample(self, stage: Round) -> Sequence[Case]:
        """As many stations and scenarios as so few cases can show, and then other repeats."""
        left, chosen = list(self.cases), list[Case]()

        def familiar(case: Case) -> tuple[int, int]:
            alike = sum((c.station == case.station) + (c.scenario == case.scenario) for c in chosen)
            return alike, sum(c.repeat == case.repeat for c in chosen)

        while left and len(chosen) < stage.cases:
            chosen.append(left.pop(min(range(len(left)), key=lambda index: familiar(left[index]))))
        return chosen

    def _epochs(self, entry: Entry, stage: Round) -> tuple[int, int] | None:
        """In this round, and in full."""
        full = self.cases[0].spec.compact_params(entry).get("epochs")
        return None if full is None else (max(1, round(full * stage.epochs)), full)

    def _showing(
        self, entry: Entry, stage: Round, ended: list[Outcome], first_mae_before: float | None
    ) -> Showing:
        had, full = self._epochs(entry, stage) or (1, 1)
        energies = [each.energy_j for each in ended if each.energy_j is not None]
        return Showing(
            mae=fmean(each.mae or 0 for each in ended),
            time_s=fmean(each.time_s or 0 for each in ended) * full / had,
            ram_mb=max(each.ram_mb or 0 for each in ended),
            energy_j=fmean(energies) * full / had if energies else None,
            brief=had < full,
            gain=1 - (ended[0].mae or 0) / first_mae_before if first_mae_before else 0.0,
        )

    def _name(self, entry: Entry, stage: Round, number: int) -> str:
        cases, epochs = len(self._sample(stage)), self._epochs(entry, stage)
        trained = f", {epochs[0]} of {epochs[1]} epochs" if epochs else ""
        return f"round {number} ({cases} case{'s' * (cases > 1)}{trained})"


def _any_failed(outcomes: list[Outcome]) -> bool:
    return any(each.state == "failed" for each in outcomes)
