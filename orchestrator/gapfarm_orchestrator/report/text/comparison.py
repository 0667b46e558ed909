"""A comparison of two sweeps, in plain sentences."""

from gapfarm.wording import count
from gapfarm_mcdm.comparison import Change, Side, SweepComparison
from gapfarm_orchestrator.report.text.words import listed, percent, signed


def headline(comparison: SweepComparison) -> str:
    cases = comparison.first.cases
    stations = count(len({case.station for case in cases}), "station")
    return (
        f"{comparison.second.sweep} against {comparison.first.sweep}, "
        f"on {count(len(cases), 'shared case')} at {stations}"
    )


def reasons(comparison: SweepComparison) -> dict[str, str]:
    first, second = comparison.first, comparison.second
    picks = f"{first.pick or 'None'} in {_named(first)}, and {second.pick or 'none'} in"
    found = {"Picks": f"{picks} {_named(second)}."}
    if comparison.picks:
        found["Picks"] += f" The second's MAE is {_changed(comparison.picks)}."
    wording = {
        "Better": ("better", f"Clearly less error in {second.sweep}"),
        "Worse": ("worse", f"Clearly more error in {second.sweep}"),
        "Unclear": ("unclear", "The change may be luck"),
        "Same": ("identical", "The same errors in both"),
    }
    for topic, (verdict, words) in wording.items():
        models = [m.model for m in comparison.models if m.change and m.change.verdict == verdict]
        if models:
            found[topic] = f"{words}: {listed(models)}."
    alone = {
        first.sweep: [each.model for each in comparison.models if not each.second],
        second.sweep: [each.model for each in comparison.models if not each.first],
    }
    if only := [f"Only in {name}: {listed(models)}." for name, models in alone.items() if models]:
        found["Alone"] = " ".join(only)
    return found


def warnings(comparison: SweepComparison) -> list[str]:
    found = []
    for side in (comparison.first, comparison.second):
        if side.unshared:
            stations = listed(dict.fromkeys(case.station for case in side.unshared))
            found.append(
                f"Left out of {side.sweep}, since the other lacks them: "
                f"{count(len(side.unshared), 'case')} at {stations}. "
                "So its figures and its pick may differ from those of its own ranking."
            )
        if side.unfinished:
            found.append(f"{side.sweep} has {count(side.unfinished, 'case')} still to finish.")
        if side.lacking:
            found.append(f"Left out of {side.sweep}, for lack of cases: {listed(side.lacking)}.")
    if comparison.first.hardware != comparison.second.hardware:
        found.append(
            f"The costs were measured on {comparison.first.hardware} and on "
            f"{comparison.second.hardware}, so they differ by the hardware too."
        )
    if any(each.change and not each.change.interval for each in comparison.models):
        found.append(
            "With one shared repeat and so few gaps, there are no intervals; share 3 or more."
        )
    elif comparison.repeats == 1:
        found.append(
            "With one shared repeat, the intervals allow for the gaps only, and not for the luck "
            "of the training seed; share 3 or more."
        )
    return found


def _named(side: Side) -> str:
    return f"{side.sweep} (tuned)" if side.tuned else side.sweep


def _changed(change: Change) -> str:
    if change.verdict == "identical":
        return "the same"
    if change.share is None:
        return "higher, since the first's is zero"
    words = f"{percent(abs(change.share))} {'lower' if change.share < 0 else 'higher'}"
    if change.interval is None:
        return words
    return f"{words} (95%: {' to '.join(map(signed, change.interval))})"
