"""Reads the best parameters that `gapfarm trials --best` exports, as JSON or CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gapfarm.errors import InputError
from gapfarm.forms import explain
from gapfarm.sweep.spec import BestParams


def read_best_params(path: Path) -> list[BestParams]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        rows = _csv_rows(text) if path.suffix.lower() == ".csv" else json.loads(text)
        wanted = [{key: row[key] for key in BestParams.model_fields} for row in rows]
        best = TypeAdapter(list[BestParams]).validate_python(wanted)
    except OSError as error:
        raise InputError(error.strerror) from None
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except (KeyError, TypeError, ValueError, csv.Error):
        raise InputError(
            f"needs rows with {', '.join(BestParams.model_fields)}, "
            "as `gapfarm trials SWEEP --best` prints with --json or --csv"
        ) from None
    chosen: dict[tuple[str, str, str, int], BestParams] = {}
    for row in best:
        if chosen.setdefault((row.model, row.station, row.scenario, row.repeat), row) != row:
            raise InputError(
                f"has several configurations for {row.model} at {row.station}, repeat "
                f"{row.repeat}; export with --best, and keep one hardware class"
            )
    return list(chosen.values())


def _csv_rows(text: str) -> list[dict[str, Any]]:
    import pandas as pd  # slow to import, and few sweeps have such a file

    lines = io.StringIO(text.lstrip())
    table = pd.read_csv(lines, sep=None, engine="python", dtype=str, keep_default_na=False)
    rows = [row for row in table.to_dict("records") if any(row.values())]
    return [row | {"params": json.loads(row["params"])} for row in rows]
