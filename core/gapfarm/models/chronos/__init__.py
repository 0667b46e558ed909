"""Chronos-2, Amazon's pretrained forecaster, as a gap filler. See docs/models.md.

This file has its catalogue entry, and finds its weights: in a folder, in Hugging Face's cache,
or on Hugging Face. The model itself, which needs torch, is in `model.py`.
"""

import re
from pathlib import Path

from gapfarm.errors import FarmError
from gapfarm.models.entry import Entry, on_use
from gapfarm.models.interface import Params
from gapfarm.models.parameters import at_least, values_suit

_FILES = ("config.json", "model.safetensors")
"""Nothing else is fetched or read, so a repository can bring neither code nor pickles."""
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")


def weights_folder(params: Params) -> Path:
    """Download only what this machine lacks, so that a second call needs no network.

    Another machine may have the folder or the network, so a failure is a FarmError.
    """
    name = params["weights"]
    folder = Path(name).expanduser()
    if _REPOSITORY.fullmatch(name) and not folder.is_dir():
        folder = [_cached(name, file) for file in _FILES][-1].parent
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise FarmError(f"Chronos-2's weights are not in {folder}: it has no {missing[0]}")
    return folder


def _cached(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = try_to_load_from_cache(repository, file)
    try:
        return Path(found if isinstance(found, str) else hf_hub_download(repository, file))
    except (OSError, ValueError) as error:
        raise FarmError(
            f'"{repository}" is no folder here, and Hugging Face did not give its {file} '
            f"({type(error).__name__}); check the name and the network, or set the parameter "
            f"`weights` to a folder that holds {' and '.join(_FILES)}"
        ) from error


MIN_CONTEXT = 16
"""A side of a gap needs this many observed values, one of the network's patches, to be used."""

_PARAMS: Params = {"weights": "amazon/chronos-2", "context": 2048, "line_hours": 4.0}

ENTRY = Entry(
    name="Chronos-2",
    family="pretrained",
    runtime="chronos",
    extra="chronos",
    factory=on_use("gapfarm.models.chronos.model:Chronos2"),
    download=weights_folder,
    params=_PARAMS,
    rules=(values_suit(_PARAMS), at_least("context", MIN_CONTEXT)),
    uses_gpu=True,
    gives_intervals=True,
    cost=20,
    caveat=(
        "Its fit only loads the weights, and its pretraining may have included public stations. "
        "Short gaps get a straight line."
    ),
)
