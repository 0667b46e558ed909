"""The file in which users mark periods as bad or good."""

import numpy as np
import pandas as pd
import pytest

from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.quality.marks import read_marks
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_frame
from gapfarm.errors import InputError
from tests.commands import weather
from tests.core.data.test_quality import add, flagged, flags_of, put

CLEAN = "start,end,variable,mark,note\n2024-03-02,2024-03-03 05:00,air_temp,bad,caída\n"


@pytest.fixture
def marks(tmp_path):
    def marks(text, encoding="utf-8"):
        (tmp_path / "marks.csv").write_bytes(text.encode(encoding))
        return read_marks(tmp_path / "marks.csv")

    return marks


def test_a_date_alone_is_the_whole_day_and_a_blank_stands_for_all(marks):
    text = "start,end,variable,mark\n2024-03-02,2024-03-03,air_temp,bad\n2024-03-20 22:00,,,bad"
    found = flagged(weather()[["air_temp", "wind_dir"]], marks=marks(text))
    assert found == {
        ("air_temp", "marked_bad"): [*range(24, 72), 478, 479],
        ("wind_dir", "marked_bad"): [478, 479],
    }


def test_a_good_period_escapes_every_check_but_the_limits_and_the_later_mark_holds(marks):
    frame = put(add(weather(), [30, 100], air_temp=25), [31], wind_speed=468)
    text = "start,end,variable,mark\n2024-03-02,2024-03-02,,bad\n2024-03-02 01:00,2024-03-03,,good"
    assert flagged(frame[["air_temp", "wind_speed"]], marks=marks(text)) == {
        ("air_temp", "marked_bad"): [24],
        ("air_temp", "spike"): [100],
        ("wind_speed", "marked_bad"): [24],
        ("wind_speed", "impossible"): [31],
    }


def test_marks_go_by_the_clock_that_the_file_shows_in_summer(marks):
    stamps = pd.date_range("2024-07-01", periods=24, freq="h")
    frame = pd.DataFrame({"air_temp": np.arange(24.0)}, stamps)
    record = read_frame(frame, ReadOptions(time_zone="Europe/Berlin"))
    options = QualityOptions(marks=marks("start,end,mark\n2024-07-01 14:00,2024-07-01 14:00,bad"))
    assert flags_of(check_stations({"a": record}, options)["a"]) == {
        ("air_temp", "marked_bad"): [14]
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\nRidge, 2024\n" + CLEAN.replace(",", ";"), "utf-8"),
        ("\n" + CLEAN.replace(",", " , ").replace("start", "Start") + ",,,,\n\n", "utf-8"),
        (CLEAN.replace("bad", '"BAD"').replace("03 05:00", "03T5:00:00"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_marks(marks, text, encoding):
    assert marks(text, encoding) == marks(CLEAN) != ()


def test_a_quotation_mark_left_open_in_a_note_loses_no_mark(marks):
    assert len(marks(CLEAN.replace("caída", '"fell') + ",,rain,bad,\n")) == 2


def test_other_columns_are_ignored_and_a_note_may_have_several_lines(marks):
    text = CLEAN.replace("note", "note,Remarks,Entered on").replace(
        "caída", '"a\n\nb",c,2024-05-01'
    )
    first, second = marks(text + ",,rain,bad,,,\n")
    assert first == marks(CLEAN)[0].model_copy(update={"note": "a\n\nb"})
    assert second.variable == "rain"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2024-03-02", "02/03/2024", 'line 2: start: "02/03/2024" must be written year first'),
        ("2024-03-02", "2024-03-04", "line 2: start must not come after end"),
        (",bad", ",wrong", "line 2: mark: Input should be 'bad' or 'good'"),
        ("variable", "variabel", 'no key "variabel"; did you mean "variable"'),
        ("start,end", "from,until", 'no key "from"; did you mean "start"'),
        ("variable", "what", 'no key "what"; did you mean "variable"'),
        ("start,end,variable,mark,note\n", "", "the first row must be a header"),
        ("caída", "wet, cold", "more cells than the header"),
        ("air_temp", "air_tmp", 'no variable "air_tmp"; did you mean "air_temp"'),
    ],
)
def test_a_mistake_is_named(marks, old, new, cause):
    with pytest.raises(InputError, match=cause):
        flagged(weather(), marks=marks(CLEAN.replace(old, new)))
