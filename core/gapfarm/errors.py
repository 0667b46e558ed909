"""The errors that reach a user as one message, without a traceback."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches


class GapfarmError(Exception):
    """Something that the user can put right. The message names the cause and the way out."""


class InputError(GapfarmError):
    """A file, name or option cannot be used as given."""

    def __init__(
        self,
        message: object,
        *,
        setting: str | None = None,
        candidates: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.setting = setting
        """The argument that would put it right, if one would: "max_ram", or "columns.air_temp"."""
        self.candidates = dict(candidates or {})
        """If the input is ambiguous: each value that would settle it, with what it would mean."""


class FarmError(GapfarmError):
    """The database, the broker or the board is not fit for use."""


class Unreachable(FarmError):
    """The database or the broker does not answer. It may come back."""


@contextmanager
def at(place: object, *, setting: str | None = None) -> Iterator[None]:
    """Put `place` before the message of any mistake found within, which concerns any `setting`."""
    try:
        yield
    except InputError as error:
        error.args, error.setting = (f"{place}: {error}",), setting or error.setting
        raise


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` does not exist, and offer the nearest name that does."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    message = f'no {what} "{name}"'
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f'{message}; did you mean "{by_folded[nearest[0]]}"?'
    if 0 < len(by_folded) <= 20:
        return f"{message}; choose from {', '.join(by_folded.values())}"
    return message
