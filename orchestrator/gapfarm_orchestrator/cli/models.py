"""`gapfarm models`: the catalogue, and each model's parameters and search space."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm_orchestrator.cli.printing import JsonOption, console, note, print_json, say, table

if TYPE_CHECKING:
    from gapfarm.models.entry import Entry, Space

commands = typer.Typer()


@commands.command()
def models(
    name: Annotated[
        str | None,
        typer.Argument(help="A model to show in full, a group to list, or a .py file to check."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the models, or show the parameters and search space of one, or check your own."""
    from gapfarm.models import catalogue
    from gapfarm.models.own.file import is_file_name
    from gapfarm_orchestrator.api.catalogue import describe

    if name is not None and is_file_name(name):
        return _check(Path(name), as_json=as_json)
    groups = catalogue.groups()
    if name is not None and name not in groups:
        entry = catalogue.entry(name)
        return print_json(describe(entry)) if as_json else _show(entry)
    for problem in catalogue.broken_plug_ins().values():
        note(f"gapfarm: {problem}")
    entries = list(map(catalogue.entry, groups[name] if name else catalogue.entries()))
    return print_json(list(map(describe, entries))) if as_json else _list(entries, groups)


def _check(path: Path, *, as_json: bool) -> None:
    from gapfarm.models.own.file import ModelFile

    found = gapfarm.check_model(path)
    if as_json:
        print_json(found)
    else:
        _show(ModelFile.read(path.expanduser()).entry)
        say("")
        for check in found["checks"]:
            verdict = "ok" if not check["problem"] else "FAIL" if check["needed"] else "no"
            say(f"{verdict:<4}  {check['law']}" + f": {check['problem']}" * bool(check["problem"]))
    if not found["ok"]:
        raise InputError(next(each["problem"] for each in found["checks"] if each["problem"]))


def _list(entries: list["Entry"], groups: dict[str, list[str]]) -> None:
    rows = [
        (entry.name, entry.family, _device(entry), entry.search_space_size or None)
        for entry in entries
    ]
    console().print(table(("model", "family", "runs on", "search space"), rows))
    sizes = ", ".join(f"{group} ({len(members)})" for group, members in groups.items())
    say(f"\nGroups: {sizes}")
    for entry in entries:
        if entry.extra:
            say(f'{entry.extra_advice}. It is not in "all".')
    say("Parameters and search space: gapfarm models NAME")


def _show(entry: "Entry") -> None:
    groups = f" Groups: {', '.join(entry.groups)}." if entry.groups else ""
    say(f"{entry.name} runs on the {_device(entry)}.{groups}")
    if entry.source_hash:
        say(f"Its revision, with the hash of its source, is {entry.full_revision}.")
    if entry.extra:
        say(entry.extra_advice)
    if entry.caveat:
        say(entry.caveat)
    names = [*entry.params, *sorted(entry.accepts.difference(entry.params))]
    if names:
        say("")
        spaces = {"searched over": entry.space | entry.further_space}
        spaces |= {'with pool = "none"': entry.space} if entry.further_space else {}
        rows = [_parameter(entry, name, spaces.values()) for name in names]
        console().print(table(("parameter", "default", *spaces), rows))
    say(f"\n{_space_summary(entry)}")


def _parameter(entry: "Entry", name: str, spaces: Iterable["Space"]) -> tuple[str, ...]:
    default = json.dumps(entry.params[name]) if name in entry.params else "automatic"
    return name, default, *(", ".join(map(json.dumps, each.get(name, ()))) for each in spaces)


def _space_summary(entry: "Entry") -> str:
    from gapfarm.models.parameters import points

    if not entry.space:
        return "It has nothing to tune."
    whose = 'With pool = "none"' if entry.further_space else "Search space"
    whose = "The edge paper's search space" if entry.further_space and entry.groups else whose
    summary = f"{whose}: {entry.search_space_size:,} combinations"
    reasons = list(filter(None, map(entry.invalid, points(entry.space)))) if entry.rules else []
    if not reasons:
        return f"{summary}."
    valid = entry.search_space_size - len(reasons)
    return f"{summary}, of which {valid:,} are valid. One that is not: {reasons[0]}."


def _device(entry: "Entry") -> str:
    return "GPU or CPU" if entry.uses_gpu else "CPU"
