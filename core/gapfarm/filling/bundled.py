"""Fills a station from a bundle, with no farm."""

from pathlib import Path
from typing import Any

from gapfarm.data.stations import StationData
from gapfarm.filling import imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.inputs import Fitted
from gapfarm.filling.provenance import describe, source
from gapfarm.filling.reader import StationReader


def fill_from_bundle(
    data: StationData,
    path: Path,
    reader: StationReader,
    rules: FillRules,
) -> tuple[FilledRecord, dict[str, Any]]:
    """The filled record, and its provenance."""
    bundle = Bundle.read(path)
    about = bundle.about
    fitted = Fitted(about.columns, about.neighbours)
    request = reader.request_with(about.choice, data, about.outputs, about.reference, fitted=fitted)
    sources = [*reader.sources(data), source("bundle", path)]
    filled = FilledRecord(request, imputing.apply(bundle, request), rules)
    return filled, describe(filled, sources, reader.stated)
