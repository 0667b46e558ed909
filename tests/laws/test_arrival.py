"""Law 6: however lines reach a growing file, the output ends with the readings of them all.

A logger writes a true record, mishaps befall its file, and `fill --append` runs in between.
"""

import gzip
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import gapfarm
from tests.laws.spelling import spellings
from tests.laws.test_records import CHECKS, MODEL, assert_true_days
from tests.laws.truth import TIMES, assert_same, assert_true_total, instants, readings_in, truths

RECORDS = st.one_of(
    truths(step="1h", days=10), truths(step="3h", days=150), truths(step="1h", days=20, dry_days=13)
)
"""The second outlasts the weeks that a run keeps. In the third, a counter may look like rain."""
ROTATED = ("ridge.csv.{}", "ridge.csv.{}.backup", "ridge_{}.csv", "ridge.csv.{}.gz")
DAMAGE = (
    lambda header, line: header[: len(header) // 2],
    lambda header, line: header[:-3],
    lambda header, line: header[:12] + line,
    lambda header, line: line[:9],
    lambda header, line: line[:8] + b"\x81" + line[9:],
    lambda header, line: b"\xff\xff" + line[5:],
    lambda header, line: b'"' + line[:14].strip(b'"'),
    lambda header, line: line + line,
    lambda header, line: b"\0" * 40,
    lambda header, line: b"logger restarted, battery 11.2 V",
    lambda header, line: b"x" * 200_000,
)
"""Each makes a line that holds no reading, from the header's first line and a sound one."""


class Logger(RuleBasedStateMachine):
    @initialize(
        spelling=spellings(RECORDS, files=1, order="oldest first", container=".csv"),
        accents=st.booleans(),
        share=st.sampled_from([0.6, 0.03, 0.3]),
    )
    def begin(self, spelling, accents, share):
        self.spelling, self.truth = spelling, spelling.truth
        self.folder = Path(tempfile.mkdtemp())
        self.log, self.output = self.folder / "ridge.csv", self.folder / "filled.csv"
        text = spelling.text(spelling.table())
        lines = (text.replace("deg", "°") if accents else text).encode().splitlines(keepends=True)
        rows = len(self.truth.logged)
        self.header, self.lines = lines[:-rows], lines[-rows:]
        self.repeated = self.truth.logged.index.tz_localize(None).duplicated(keep=False)
        self.next, self.held, self.rest_of_line, self.rotations = 0, [], b"", 0
        self.settled, self.fills = {}, {}
        self.log.write_bytes(b"".join(self.header))
        # Another station's files, which nothing may be taken from.
        other = self.spelling.__class__(self.truth.another(), spelling.seed, spelling.clock)
        for name in ("valley.csv", "valley.csv.1", "ridge2.csv"):
            (self.folder / name).write_text(other.text(other.table()))
        self.write(share)
        self.run()

    def _add(self, content):
        with self.log.open("ab") as file:
            file.write(self.rest_of_line + content)
        self.rest_of_line = b""

    def _take(self, share):
        first, self.next = (
            self.next,
            min(self.next + 1 + int(share * len(self.lines)), len(self.lines)),
        )
        return list(range(first, self.next))

    @rule(share=st.floats(0, 0.3))
    def write(self, share):
        self._add(b"".join(self.lines[row] for row in self._take(share)))

    @precondition(lambda self: self.next < len(self.lines))
    @rule(cut=st.integers(1, 18))
    def write_a_part_of_a_line(self, cut):
        [row] = self._take(0)
        self._add(self.lines[row][:-cut])
        self.rest_of_line = self.lines[row][-cut:]
        self.run()

    @rule(rows=st.integers(1, 4))
    def run_in_the_next_shower(self, rows):
        """Until it has rested or eased, a counter cannot be told from amounts."""
        wet = np.flatnonzero(self.truth.logged.rain.to_numpy()[self.next :] > 0)
        for _ in range(wet[0] + 1 if len(wet) else 0):
            self.write(0)
        for _ in range(rows):
            self.run()
            self.write(0)

    @rule(share=st.floats(0, 0.15))
    def hold_rows_back(self, share):
        """Not those of a repeated hour, since only their order tells them apart."""
        rows = self._take(share)
        self.held += [row for row in rows if not self.repeated[row]]
        self._add(b"".join(self.lines[row] for row in rows if self.repeated[row]))

    @rule()
    def send_the_late_rows(self):
        self._add(b"".join(self.lines[row] for row in self.held))
        self.held = []

    @rule(rows=st.integers(1, 30))
    def send_rows_again(self, rows):
        again = [row for row in range(self.next)[-rows:] if not self.repeated[row]]
        self._add(b"".join(self.lines[row] for row in again))

    @rule(damage=st.integers(0, len(DAMAGE) - 1))
    def write_a_damaged_line(self, damage):
        line = DAMAGE[damage](self.header[0].rstrip(), self.lines[self.next - 1].rstrip())
        self._add(line + b"\n")

    @rule(
        names=st.lists(st.sampled_from(ROTATED), min_size=1, max_size=3),
        has_header=st.booleans(),
        lacks_line_end=st.booleans(),
    )
    def rotate(self, names, has_header, lacks_line_end):
        for name in names:
            self.write(0.02)
            self.rotations += 1
            rotated = self.folder / name.format(self.rotations)
            content = self.log.read_bytes()
            content = content.rstrip(b"\r\n") if lacks_line_end else content
            self.log.write_bytes(gzip.compress(content) if rotated.suffix == ".gz" else content)
            self.log.rename(rotated)
            self.log.write_bytes(b"".join(self.header) if has_header else b"")

    @rule(name=st.sampled_from(["a copy.csv", "ridge.csv.bak"]))
    def leave_a_stale_copy(self, name):
        self.write(0.01)
        shutil.copy(self.log, self.folder / name)

    @precondition(lambda self: not self.rotations)
    @rule()
    def lose_the_state(self):
        (self.folder / "filled.csv.state").unlink()
        self.write(0.01)
        self.run()

    @rule()
    def run(self):
        options = CHECKS | self.spelling.options
        gapfarm.fill(self.log, MODEL, output=self.output, append=True, **options)
        filled = pd.read_csv(self.output)
        self._check_what_has_arrived(filled)
        self._check_what_has_settled(filled)

    def _check_what_has_arrived(self, filled):
        """Each reading that has been sent whole is in the output, provisional or not."""
        logged = self.truth.logged
        sent = logged[: self.next - bool(self.rest_of_line)].drop(
            logged.index[self.held], errors="ignore"
        )
        expected = sent.reindex(self.truth.weather.index).notna()
        if self.spelling.counter:
            expected["rain"] &= expected.rain.shift(fill_value=False)
        found = readings_in(filled, self.truth.variables).reindex(instants(expected.index))
        assert found.notna().to_numpy()[expected.to_numpy()].all()

    def _check_what_has_settled(self, filled):
        """A reading never changes. A fill may give way to a reading, and then that is listed."""
        listed = set()
        if (path := self.folder / "filled.revisions.csv").exists():
            revisions = pd.read_csv(path)
            listed = set(zip(revisions.timestamp, revisions.variable, strict=True))
            assert not revisions.duplicated().any()
        cells = {
            (stamp, name): (value, flag)
            for name in self.truth.variables
            for stamp, value, flag in filled[["timestamp", name, f"{name}_flag"]].to_numpy()
        }
        for cell, (value, flag) in self.settled.items():
            if cells[cell] != (value, flag):
                assert flag in ("filled", "shared") and cells[cell][1] != "filled", cell
                assert cell in listed
        self.settled = {cell: each for cell, each in cells.items() if each[1] != "provisional"}

    def teardown(self):
        if not hasattr(self, "folder"):
            return
        try:
            self.write(1)
            self.send_the_late_rows()
            self.run()
            self._check_the_readings()
        finally:
            shutil.rmtree(self.folder)

    def _check_the_readings(self):
        truth, unknown = self.truth, self.spelling.unknown
        found = readings_in(pd.read_csv(self.output), truth.variables)
        assert_same(found, truth.readings, unknown=unknown)
        if self.spelling.counter:
            assert_true_total(pd.read_csv(self.output), truth)
        # Laws 2 and 5 hold for an appended file too.
        again = gapfarm.read(self.output, **CHECKS)
        assert_same(again, truth.sound, unknown=unknown)
        assert np.array_equal(instants(again.index), found.index)
        if truth.days < 30:  # Its draws take longer than all the runs.
            assert_true_days(gapfarm.summarise(self.output, MODEL, **CHECKS), self.spelling)


TestLaw6 = Logger.TestCase
TestLaw6.settings = settings(max_examples=12 * TIMES, stateful_step_count=12)
