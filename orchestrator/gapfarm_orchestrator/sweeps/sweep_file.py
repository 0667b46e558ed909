"""Reads a sweep file, and checks the names in it against the catalogue of models.

The file may take its parameters from another, which `gapfarm trials --best` exported as JSON or
CSV.
"""

import json
from collections.abc import Container, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar

import tomli
from pydantic import TypeAdapter, ValidationError

from gapfarm.data.quality.marks import read_marks
from gapfarm.errors import InputError, at, unknown
from gapfarm.forms import explain
from gapfarm.models import catalogue
from gapfarm.models.entry import wrong_kind
from gapfarm.models.own.file import ModelFile, is_file_name
from gapfarm.sweep_spec import BestParams, Range, SweepSpec, Tune
from gapfarm.wording import argument, command, either, in_sweep_file
from gapfarm_orchestrator.sweeps.presets import preset

T = TypeVar("T")

MAX_BYTES = 1_000_000


_AS_FILL = {"gaps": [{"pattern": "own"}], "step": "5min"}
"""The defaults with which a sweep faces what `fill` will: the station's own gaps and step."""


def read_sweep(path: Path) -> SweepSpec:
    with at(path):
        return parse_sweep(read_keys(path), path.parent)


def parse_sweep(keys: Mapping[str, Any], folder: Path) -> SweepSpec:
    """The sweep with its defaults filled in, and with groups replaced by their models."""
    given = {**dict.fromkeys(("deployed", "as_fill"), "preset" not in keys), **keys}
    if "preset" in given:
        given = preset(str(given["preset"])).under(given)
    if given["as_fill"] is True:
        given = _AS_FILL | given
    if isinstance(given.get("marks"), str):  # the sweep keeps their content, not the path
        given["marks"] = read_marks(folder / Path(given["marks"]).expanduser())
    try:
        spec = SweepSpec.model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    spec = _with_models_named(_with_code(spec, folder))
    if spec.tune:
        spec = spec.model_copy(update={"tune": _resolved(spec.tune, spec, folder)})
    _check_params(spec)
    return spec


def read_keys(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a sweep file may have at most {MAX_BYTES:,} bytes")
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"no such file; {command('init', on='gapfarm')} writes a sweep file"
        ) from None
    except OSError as error:
        raise InputError(error.strerror) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except RecursionError:
        raise InputError("is nested too deeply to be a sweep file") from None
    except tomli.TOMLDecodeError as error:
        raise InputError(
            f"is not valid TOML: {error}. Text takes straight quotes, and paths forward slashes"
        ) from None


def _with_code(spec: SweepSpec, folder: Path) -> SweepSpec:
    """The sweep keeps the text of each model file, and not its path."""
    code = {name: source for name, source in spec.code.items() if name in spec.models}
    for index, name in enumerate(spec.models):
        with at(f"models[{index}]"):
            if is_file_name(name):
                file = ModelFile.read(folder / Path(name.strip()).expanduser())
                catalogue.check_name_is_free(file.name)
                alike = [each for each in code if each.casefold() == file.name.casefold()]
                if alike and code.get(file.name) != file.source:
                    raise InputError(
                        f"a model is named for its file, and another file is called {alike[0]}.py "
                        "too; rename one of them"
                    )
                code[file.name] = file.source
    return spec.model_copy(update={"code": code, "awaits_consent": None})


def _expand(name: str, spec: SweepSpec) -> list[str]:
    """The models that a name stands for. One of the sweep's files goes by its stem or its path."""
    stem = PurePath(name.strip()).stem if is_file_name(name) else name
    if stem in spec.code:
        return [stem]
    if is_file_name(name):
        raise InputError(f"{name} is not among the sweep's models")
    return catalogue.expand(name, also=spec.code)


def _usable(models: list[str], spec: SweepSpec) -> list[str]:
    """A group leaves out what needs neighbours that the sweep does not give."""
    has_others = spec.neighbours or spec.has_reference
    usable = [m for m in models if has_others or not spec.entry(m).needs_neighbours]
    if not usable:
        advice = in_sweep_file("set neighbours = true", page="tick “Models see the other stations”")
        raise InputError(f"{models[0]} needs the other stations; {advice}")
    return usable


def _with_models_named(spec: SweepSpec) -> SweepSpec:
    models: list[str] = []
    for index, name in enumerate(spec.models):
        with at(f"models[{index}]"):
            models += _usable(_expand(name, spec), spec)
    spec = spec.model_copy(update={"models": tuple(dict.fromkeys(models))})
    with at("timeouts"):
        timeouts = dict(_by_model(spec.timeouts, spec))
    with at("params"):
        params = _tables_by_model(spec.params, spec)
    return spec.model_copy(update={"timeouts": timeouts, "params": params})


def _by_model(table: Mapping[str, T], spec: SweepSpec) -> Iterator[tuple[str, T]]:
    """Each value once for each of the sweep's models that its key names; groups come first."""
    for name in sorted(table, key=lambda name: -len(_expand(name, spec))):
        yield from ((model, table[name]) for model in _expand(name, spec) if model in spec.models)


def _tables_by_model(
    tables: Mapping[str, dict[str, T]], spec: SweepSpec
) -> dict[str, dict[str, T]]:
    """Tables of parameters, merged. A group's parameter goes to those members that take it."""
    for name, table in tables.items():
        accepted = {key for model in _expand(name, spec) for key in spec.entry(model).accepts}
        if strange := [key for key in table if key not in accepted]:
            raise InputError(f"{name}: {unknown('parameter', strange[0], sorted(accepted))}")
    merged: dict[str, dict[str, T]] = {}
    for model, table in _by_model(tables, spec):
        for key in table.keys() & spec.entry(model).accepts:
            merged.setdefault(model, {})[key] = table[key]
    return merged


def _resolved(tune: Tune, spec: SweepSpec, folder: Path) -> Tune:
    with at("tune.space"):
        update: dict[str, Any] = {"space": _tables_by_model(tune.space, spec)}
    if spec.as_fill and tune.model_fields_set.isdisjoint({"gaps", "scatter", "block"}):
        update["gaps"] = "test"
    if tune.models:
        with at("tune.models"):
            update["models"] = _to_tune(tune.models, spec)
    if tune.start_from:
        with at(f"tune.start_from: {tune.start_from}"):
            rows = read_best_params(folder / tune.start_from)
            update["starts"] = tuple(row for row in rows if row.model in spec.models)
            if not update["starts"]:
                raise InputError("has parameters for none of the sweep's models")
    return tune.model_copy(update=update)


def _to_tune(names: tuple[str, ...], spec: SweepSpec) -> tuple[str, ...]:
    """Those of the sweep's models that these names and groups stand for."""
    chosen: list[str] = []
    for name in names:
        if not (models := [model for model in _expand(name, spec) if model in spec.models]):
            raise InputError(f"{name} is not among the sweep's models")
        chosen += models
    return tuple(dict.fromkeys(chosen))


def _check_params(spec: SweepSpec) -> None:
    for name in spec.models:
        entry = spec.entry(name)
        if reason := entry.invalid(spec.compact_params(entry)):
            raise InputError(f"params.{name}: {reason}")
        for key, axis in spec.search_space(entry).items():
            for value in (axis.low, axis.high) if isinstance(axis, Range) else axis:
                if reason := wrong_kind(key, value, entry.params.get(key)):
                    raise InputError(f"tune.space.{name}: {reason}")
    for start in spec.tune.starts if spec.tune else ():
        if reason := spec.entry(start.model).invalid(start.params):
            raise InputError(f"tune.start_from: {start.model}: {reason}")


def read_best_params(path: Path) -> list[BestParams]:
    try:
        rows = _csv_rows(path) if path.suffix.lower() == ".csv" else json.loads(path.read_bytes())
        wanted = [{key: row[key] for key in _columns(row)} for row in rows]
        best = TypeAdapter(list[BestParams]).validate_python(wanted)
    except OSError as error:
        raise InputError(error.strerror) from None
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except (KeyError, TypeError, ValueError):
        columns = ", ".join(_columns(()))
        source = either(
            python="`sweep.trials(best=True)` has them",
            command_line="`gapfarm trials SWEEP --best` prints with --json or --csv",
        )
        raise InputError(f"needs rows with {columns}, as {source}") from None
    chosen: dict[tuple[str, str, str, int], BestParams] = {}
    for row in best:
        if chosen.setdefault((row.model, row.station, row.scenario, row.repeat), row) != row:
            raise InputError(
                f"has several configurations for {row.model} at {row.station}, repeat "
                f"{row.repeat}; export with {argument('best')}, and keep one hardware class"
            )
    return list(chosen.values())


def _columns(present: Container[str]) -> list[str]:
    fields = BestParams.model_fields.items()
    return [name for name, field in fields if field.is_required() or name in present]


def _csv_rows(path: Path) -> list[dict[str, Any]]:
    from gapfarm.data.reading.opening import read_table  # slow to import, and seldom needed

    table = read_table(path, timed=False)
    if table.notes:
        raise InputError(table.notes[0].replace("skipped", "it has"))
    wanted = _columns([name for name in BestParams.model_fields if table.find(name)])
    columns = {key: table.named(key).cells.to_list() for key in wanted}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [row | {"params": json.loads(row["params"])} for row in rows if any(row.values())]
