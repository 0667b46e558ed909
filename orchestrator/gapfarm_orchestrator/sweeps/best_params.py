"""Reads the best parameters that `gapfarm trials --best` exports, as JSON or CSV."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gapfarm.errors import InputError
from gapfarm.forms import explain
from gapfarm.sweep_spec import BestParams
from gapfarm.wording import argument, either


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
