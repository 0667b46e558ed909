"""Any power meter, by way of a program that prints its readings: `worker --meter COMMAND`."""

import hashlib
import logging
import os
import pty
import re
import selectors
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from gapfarm.errors import InputError
from gapfarm.wording import storable
from gapfarm_worker.isolation.kernel import kill_group
from gapfarm_worker.isolation.launcher import without_secrets

log = logging.getLogger(__name__)

LONGEST_SILENCE_S = 12.0
"""A program that gives no reading for so long has stalled. Slow plugs report every ten seconds."""
RESTART_S = 10.0
_FIRST_READINGS, _FIRST_WATCH_S = 4, 1.0
"""A meter's pace is learnt from at least so many readings, over at least so long."""
_FRESH_S = 0.1
_LONGEST_LINE = 1000
_POSSIBLE_W = (0.05, 3000.0)
"""No machine that runs jobs draws less, or more."""
_HEADROOM_W, _HEADROOM = 100, 20
"""Nor does one draw more than so many watts on top of so many times what it drew at first."""

_NUMBER = r"[-−+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_BARE = re.compile(
    rf'[{{"\s]*(?:(?:power|watts?|[pw])"?\s*[:=]\s*)?(?P<number>{_NUMBER})[\s}}]*', re.I
)
_WITH_UNIT = re.compile(
    rf"(?:\b(?P<name>[A-Za-z]\w{{2,}})[\s:=]+)?(?<![\w.,+−-])(?<!\d:)(?P<number>{_NUMBER})"
    r"\s*(?P<prefix>[µμumk]?)(?:W|w|[Ww]atts?)(?![\w/·])"
)
_WATTS_IN = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6}
_OTHER_UNIT = re.compile(r"(?:\b|_)([µμumk]W)\b", re.I)


class Reading(NamedTuple):
    watts: float
    name: str = ""
    """The word before it on its line, such as a rail's name."""
    has_unit: bool = False


def parse(line: str) -> Reading | None:
    """A lone number is in watts. Among other words, it must be the only one with a unit of power.

    So "4,18", "power: 4.18" and "5.1 V 0.82 A 4180 mW" are readings, and "Found 1 device" is not.
    """
    if bare := _BARE.fullmatch(line):
        return Reading(_number(bare["number"]))
    match list(_WITH_UNIT.finditer(line)):
        case [only]:
            watts = _number(only["number"]) * _WATTS_IN[only["prefix"]]
            return Reading(watts, only["name"] or "", has_unit=True)
    return None


def _number(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))


class _Program:
    """One run of the command. Its output is a terminal, to which programs send each line at once.

    The terminal also hangs up on the program when the worker dies, however that happens.
    """

    def __init__(self, command: str) -> None:
        self.last_words = ""
        self._terminal, self._their_end = pty.openpty()
        self._unfinished = b""
        # A terminal becomes that of the first leader of a session to open it by name.
        on_terminal = ["sh", "-c", 'exec >"$0"; exec sh -c "$1"', os.ttyname(self._their_end)]
        self._process = subprocess.Popen(
            [*on_terminal, command],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=without_secrets(os.environ) | {"PYTHONUNBUFFERED": "1"},
            start_new_session=True,
        )

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def batches(self) -> Iterator[list[str]]:
        """The lines that arrive together, or none after a short wait, until the program ends."""
        assert self._process.stderr is not None
        with selectors.DefaultSelector() as selector:
            selector.register(self._terminal, selectors.EVENT_READ)
            selector.register(self._process.stderr, selectors.EVENT_READ)
            while (ready := selector.select(0.2)) or self.exit_status is None:
                lines = []
                for source, _ in ready:
                    data = os.read(source.fd, 2**16)
                    if source.fd == self._terminal:
                        lines = self._lines(data)
                    elif not data:
                        selector.unregister(source.fd)
                    elif said := _text(data):
                        self.last_words = said.rpartition("\n")[2]
                yield lines

    def _lines(self, data: bytes) -> list[str]:
        """A display that overwrites itself ends its lines with a bare return."""
        *lines, rest = re.split(rb"[\r\n]", self._unfinished + data)
        self._unfinished = rest[: _LONGEST_LINE + 1]
        return [text for line in lines if len(line) <= _LONGEST_LINE and (text := _text(line))]

    def close(self) -> None:
        os.close(self._terminal)
        os.close(self._their_end)
        with self._process, suppress(PermissionError):  # Under sudo, the hang-up must do.
            kill_group(self._process.pid)


def _text(data: bytes) -> str:
    return storable(data.decode(errors="replace")).strip()


class ExternalMeter:
    """Making one starts the program, and raises InputError unless that proves to be a meter.

    A program that later ends or stalls gives no readings, and is started again after a rest.
    """

    lag_s = 0.0
    """Nothing is known of it, so nothing is corrected. A phase's first readings are left out."""

    def __init__(self, command: str) -> None:
        self._command = command
        # The command may hold a password, so only this digest of it is stored or shown.
        self.label = f"external-{hashlib.sha256(os.fsencode(command)).hexdigest()[:6]}"
        self._closing = threading.Event()
        program = _Program(command)
        try:
            times, readings = _first_readings(program)
            self._name = _their_name(readings)
        except BaseException:
            program.close()
            raise
        self.period_s = _usual_gap_s(times)
        first_w = float(np.median([each.watts for each in readings]))
        self.range_w = (_POSSIBLE_W[0], min(_POSSIBLE_W[1], _HEADROOM_W + _HEADROOM * first_w))
        self._latest = self._taken = (times[-1], readings[-1].watts)
        self._thread = threading.Thread(target=self._keep_reading, args=[program], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def read_w(self) -> float | None:
        """Each reading once, and only as it arrives, so that the caller knows its time."""
        latest, taken = self._latest, self._taken
        self._taken = arrived, watts = latest
        return watts if latest != taken and time.monotonic() - arrived < _FRESH_S else None

    def latest_w(self) -> float | None:
        """For a display. None if the meter has fallen silent, or shows what cannot be true."""
        arrived, watts = self._latest
        is_current = time.monotonic() - arrived < 1 + 2 * self.period_s
        return watts if is_current and self.range_w[0] <= watts <= self.range_w[1] else None

    def _keep_reading(self, program: _Program) -> None:
        while True:
            with closing(program):
                fault = self._follow(program)
            if fault:
                log.warning("the meter's program %s; power is unknown until it is back", fault)
            if self._closing.wait(RESTART_S):
                return
            program = _Program(self._command)

    def _follow(self, program: _Program) -> str | None:
        """Take its readings for as long as they come. Returns why they stopped, unless asked to."""
        heard = time.monotonic()
        for lines in program.batches():
            now = time.monotonic()
            for reading in filter(None, map(parse, reversed(lines))):
                if reading.name == self._name:
                    heard, self._latest = now, (now, reading.watts)
                    break
            if self._closing.is_set():
                return None
            if now - heard > max(LONGEST_SILENCE_S, 3 * self.period_s):
                return "has stalled"
        return _ending(program)


def _first_readings(program: _Program) -> tuple[list[float], list[Reading]]:
    """When readings arrived, and what they were. Several that arrive together have one time."""
    times: list[float] = []
    readings: list[Reading] = []
    others: deque[str] = deque(maxlen=100)
    heard = time.monotonic()
    for lines in program.batches():
        now, before = time.monotonic(), len(readings)
        for line in lines:
            reading = parse(line)
            if reading and _POSSIBLE_W[0] <= reading.watts <= _POSSIBLE_W[1]:
                readings.append(reading)
            else:
                others.append(line)
        if len(readings) > before:
            times.append(heard := now)
        if len(times) >= _FIRST_READINGS and now - times[1] >= _FIRST_WATCH_S:
            _check_unit(readings, others)
            return times, readings
        if now - heard > LONGEST_SILENCE_S:
            problem = f"gave no reading for {LONGEST_SILENCE_S:g} s"
            break
    else:
        problem = _ending(program)
    raise InputError(f"--meter: the program {problem}. {_advice(program, readings, others)}")


def _ending(program: _Program) -> str:
    said = f', saying "{program.last_words[:200]}"' if program.last_words else ""
    return f"ended with status {program.exit_status}{said}"


def _advice(program: _Program, readings: Sequence[Reading], others: Sequence[str]) -> str:
    if readings:
        return (
            "It must go on printing a reading every ten seconds or oftener; to repeat a command, "
            "write: while true; do COMMAND; sleep 1; done"
        )
    if others and (impossible := parse(others[-1])):
        return (
            f'Its last line, "{others[-1][:200]}", would be {impossible.watts:g} W, which no '
            "machine draws. Print watts, or add the unit, as in 4180 mW"
        )
    if others:
        return f'Its last line was "{others[-1][:200]}". Print one number a line, in watts'
    if parse(program.last_words):
        return "Its readings go to standard error: add 2>&1"
    if program.exit_status is not None:
        return "It must print one number a line, in watts"
    return (
        "If it is a pipeline, one of its programs may be holding lines back: "
        "try stdbuf -oL, grep --line-buffered, sed -u or mawk -W interactive"
    )


def _check_unit(readings: Sequence[Reading], headings: Sequence[str]) -> None:
    """A small board's 900 mW would pass for a large machine's watts."""
    stated = [found[1] for line in headings if (found := _OTHER_UNIT.search(line))]
    if stated and not readings[-1].has_unit:
        raise InputError(
            f"--meter: the program speaks of {stated[0]}, but a number without a unit is read as "
            "watts. Print watts alone, or add the unit to each reading"
        )


def _their_name(readings: Sequence[Reading]) -> str:
    """A name that comes once is a banner's, as in "Limit: 15 W"."""
    [(name, _), *others] = Counter(each.name for each in readings).most_common()
    if rivals := [other for other, count in others if count > 1]:
        raise InputError(
            f'--meter: the program prints several powers, such as "{name}" and "{rivals[0]}". '
            "Print only the total"
        )
    return name


def _usual_gap_s(times: Sequence[float]) -> float:
    """The length of the gap in which half of the time passes, which no burst of lines shortens."""
    gaps = np.sort(np.diff(times[1:]))  # The first may follow a banner.
    return float(gaps[np.searchsorted(gaps.cumsum(), gaps.sum() / 2)])
