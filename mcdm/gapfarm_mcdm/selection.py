"""Which of a hardware class's results are ranked, and what is missing from them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from gapfarm.models import catalogue
from gapfarm_mcdm.evidence import Case
from gapfarm_mcdm.results import Result

ENDED = ("done", "failed")

_WITH_FIT = {"impute_s": "time_s", "impute_power_w": "power_w", "impute_energy_j": "energy_j"}


@dataclass(frozen=True)
class Incident:
    """A job that failed, or whose costs were disturbed."""

    job_id: int
    model: str
    case: Case
    cause: str
    """Why it failed, or "disturbed"."""
    detail: str


@dataclass(frozen=True)
class Completeness:
    cases: tuple[Case, ...]
    """Those that are ranked."""
    unfinished: tuple[Case, ...]
    """With jobs still to end. One is ranked all the same if no case has finished."""
    void: tuple[Case, ...]
    """Where every model failed, as when the gaps could not be drawn."""
    lacking: dict[str, tuple[Case, ...]]
    """The ranked cases that a model has no result for."""
    failed: tuple[Incident, ...]
    disturbed: tuple[Incident, ...]


@dataclass(frozen=True)
class Selection:
    """The tuned or the untuned results of one hardware class."""

    models: list[str]
    results: list[Result]
    completeness: Completeness


def select(results: Sequence[Result], tuned_models: Collection[str], *, planned: bool) -> Selection:
    """Take the tuned results of `tuned_models`, and the untuned results of the others."""
    models = sorted({result.model for result in results})
    every_case = sorted({result.case for result in results})
    chosen = [result for result in results if result.tuned == (result.model in tuned_models)]
    present = Counter(result.case for result in chosen)
    done = Counter(result.case for result in chosen if result.state == "done")
    waiting = {result.case for result in chosen if result.state not in ENDED}
    # A tuned job has no row until its trials end. Without this, the naive four would win meanwhile.
    waiting |= {case for case in every_case if present[case] < len(models) and not planned}

    cases = [case for case in every_case if done[case] and case not in waiting]
    if not cases and done:
        cases = [max(every_case, key=done.__getitem__)]
    held = {(result.model, result.case) for result in chosen if result.state == "done"}
    lacks = {model: tuple(case for case in cases if (model, case) not in held) for model in models}
    completeness = Completeness(
        cases=tuple(cases),
        unfinished=tuple(sorted(waiting)),
        void=tuple(case for case in every_case if not done[case] and case not in waiting),
        lacking={model: lacked for model, lacked in lacks.items() if lacked},
        failed=tuple(
            Incident(each.job_id, each.model, each.case, each.cause or "error", each.error or "")
            for each in chosen
            if each.state == "failed"
        ),
        disturbed=tuple(
            Incident(each.job_id, each.model, each.case, "disturbed", each.disturbed)
            for each in chosen
            if each.disturbed and each.state == "done"
        ),
    )
    return Selection(models, chosen, completeness)


def refitting_models() -> set[str]:
    """The models that fit again on each new series, so that imputing alone saves them nothing."""
    return {name for name, entry in catalogue.entries().items() if entry.refits}


def with_fit_charged(result: Result) -> Result:
    charged = {
        part: result.figures[whole] for part, whole in _WITH_FIT.items() if whole in result.figures
    }
    return replace(result, figures=result.figures | charged)
