"""Fills several stations at once, in a process for each core."""

from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor

from gapfarm.errors import FarmError, at
from gapfarm.filling import imputing
from gapfarm.filling.request import FillRequest, FillResult
from gapfarm.wording import ON_COMMAND_LINE


def on_all_cores(requests: Mapping[str, FillRequest]) -> Iterator[tuple[str, FillResult]]:
    """Each result as soon as it is ready.

    Unlike those of `multiprocessing`, joblib's processes neither fork nor run the caller's script
    again, so they work on every system, in a notebook, and without a `__main__` guard.
    """
    import joblib

    # A network uses every core, or the one GPU, by itself.
    uses_torch = any(each.pick.entry.fills_with_torch for each in requests.values())
    processes = 1 if uses_torch else min(len(requests), joblib.cpu_count())
    parallel = joblib.Parallel(
        processes, return_as="generator_unordered", batch_size=1, max_nbytes=None
    )
    fill = joblib.delayed(_fill)
    try:
        yield from parallel(fill(*each, ON_COMMAND_LINE.get()) for each in requests.items())
    except BrokenExecutor:
        raise FarmError(
            f"one of {processes} processes was killed, most likely for lack of memory; "
            "use fewer by setting LOKY_MAX_CPU_COUNT"
        ) from None


def _fill(name: str, request: FillRequest, on_command_line: bool) -> tuple[str, FillResult]:
    ON_COMMAND_LINE.set(on_command_line)
    with at(f'station "{name}"'):
        return name, imputing.fit_and_impute(request)
