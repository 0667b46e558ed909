"""Finds Chronos-2's weights: in a folder, in Hugging Face's cache, or on Hugging Face."""

import re
from pathlib import Path

from gapfarm.errors import FarmError
from gapfarm.models.interface import Params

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
