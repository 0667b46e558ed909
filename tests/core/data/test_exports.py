"""Habits of portals that could pass for something else. The readings are made up."""

import pytest

from gapfarm.errors import InputError
from tests.core.data.tables import hourly, stamps, values


@pytest.mark.parametrize("rain", ["PrecipitationIn", "precipin", "Total RainfallIn"])
def test_inches_glued_to_a_name_are_not_indoors(read, rain):
    record = read(
        f"date,{rain},Sea Level PressureIn,TempIn|2024-01-13,0.5,30,70|2024-01-14,0,29,71"
    )
    assert values(record, "rain") == [12.7, 0]
    assert values(record, "pressure") == [1015.92, 982.05]  # 33.8639 hPa to the inch
    assert "air_temp" not in record.columns


@pytest.mark.parametrize(
    ("name", "legend", "direction"),
    [
        ("dx", "Wind direction at max 10 min. mean", None),
        ("wdir", "Wind direction at the time of the highest gust", None),
        ("dx", "Wind direction at 10 m", [200, 90]),
    ],
)
def test_a_reading_at_the_moment_of_an_extreme_is_not_the_rows(read, name, legend, direction):
    record = read(f"{name}: {legend} (deg)||date,rain,{name}|2024-01-13,1,200|2024-01-14,0,90")
    assert values(record, "wind_dir" if direction else name) == [200, 90]
    assert ("wind_dir" in record.columns) == bool(direction)


@pytest.mark.parametrize(
    ("unit", "watts"), [("j/cm sq.", [50, 25]), ("J/sq cm", [50, 25]), ("W/sq.m", [432, 216])]
)
def test_a_square_may_be_spelt_out(read, unit, watts):
    # 432 J/cm² are 4,320,000 J/m², which is 50 W/m² for 86,400 s.
    record = read(f"g: Global Radiation ({unit})||date,rain,g|2024-01-13,1,432|2024-01-14,0,216")
    assert values(record, "shortwave") == watts


def test_a_starred_estimate_is_no_reading(read):
    record = read("date,tmax (C),tmin|2024-01-13,5,1*C|2024-01-14,6*,2*C|2024-01-15,7,3*C")
    assert values(record, "air_temp_max") == [5, None, 7]
    assert values(record, "air_temp_min") == [1, 2, 3]
    assert 'such as "6*" on line 3, read as missing' in " ".join(record.notes)


def test_ghcn_is_known_with_a_prefix_to_its_station(read):
    rows = [f"GHCND:USC00999999,202401{day},25,150,{day}0,135" for day in (10, 11, 12, 13)]
    record = read("|".join(["STATION,DATE,PRCP,TMAX,TMIN,TOBS", *rows]))
    assert values(record, "air_temp_min") == [10, 11, 12, 13]
    assert values(record, "rain") == [2.5] * 4
    assert "air_temp" not in record.columns  # TOBS is read once a day, and is no mean.


@pytest.mark.parametrize(
    ("header", "stamp", "north", "light", "strong"),
    [
        ("Date/Time,Wind Dir (10s deg),Wind Spd (km/h)", "2024-01-13 0{}:00", 36, 2, 30),
        ("STN,YYYYMMDD,HH,DD,FH", "999,20240113,{}", 360, 10, 80),
    ],
)
def test_a_direction_of_zero_in_a_light_wind_is_not_north(
    read, header, stamp, north, light, strong
):
    def with_wind(speed):
        cells = [f"{north},{speed}", f"0,{speed}", "0,0"]
        return read("|".join([header, *(f"{stamp.format(h)},{c}" for h, c in enumerate(cells, 1))]))

    assert with_wind(light).columns["wind_dir"].observed.tolist() == [True, False, True]
    assert "1 cell with 0, which there means calm" in " ".join(with_wind(light).notes)
    assert with_wind(strong).columns["wind_dir"].observed.all()


def test_rp5s_visibility_is_not_offered_as_wind_nor_its_pressure_as_rain(read):
    record = read(
        "Local time in Ridge;T;Po;P;U;Ff;ff10;VV;RRR|"
        "02.01.2024 06:00;-3;750;760;80;2;;10;0.4|02.01.2024 03:00;-4;750;761;85;3;;20;"
    )
    assert stamps(record) == ["2024-01-02T03:00", "2024-01-02T06:00"]
    assert values(record, "wind_speed") == [3, 2]
    assert values(record, "pressure") == [999.92] * 2  # 1.33322 hPa to the mm
    assert 'no rain was recognised; if it is "RRR", say' in " ".join(record.notes)


@pytest.mark.parametrize("cells", ["5.0 1.0 Provisional", "5.0"])
def test_uneven_rows_between_spaces_are_not_blamed_on_a_comma(read, cells):
    rows = [f"2024 {month} {cells if month > 8 else '5.0 1.0'}" for month in range(1, 13)]
    with pytest.raises(InputError, match=r"4 rows, first on line 10, .* spaces separate"):
        read("|".join(["yyyy mm tmax tmin", *rows]))


def test_rainin_is_only_offered_since_consoles_put_the_last_hours_rain_there(read):
    record = read("time,air_temp,rainin|2024-01-13 01:00,5,0.1|2024-01-13 01:05,6,0.1")
    assert 'no rain was recognised; if it is "rainin"' in " ".join(record.notes)


_ = None
BLANK_ON_PURPOSE = {
    "only every 3 h": [0, _, _, 1.5, _, _, 0, _, _, 4, _, _, 0, _, _, 0.5],
    "a blank may mean dry": [2, 1, _, _, _, 3, _, _, 0.5, _, _, _, _, 4, 0.2, _, 1],
}


@pytest.mark.parametrize(("why", "rain"), BLANK_ON_PURPOSE.items())
def test_rain_whose_blanks_are_no_gaps_is_left_out_unless_it_is_named(read, why, rain):
    text = hourly(air_temp=range(len(rain)), rain=rain)
    record, named = read(text), read(text, columns={"rain": "rain"})
    assert "rain" not in record.columns
    assert values(record, "rain (unused)") == rain
    assert values(named, "rain") == rain
    unrecognised = read(text.replace("rain", "Sade (mm)"))
    for each in (record, named, unrecognised):
        assert why in " ".join(each.notes)
    with pytest.raises(InputError, match=why):
        read(hourly(rain=rain))
    nothing_known = read(text.replace("rain", "Sade (mm)").replace("air_temp", "Lämpö"))
    assert list(nothing_known.columns) == ["Lämpö"]


@pytest.mark.parametrize(
    "rain",
    [
        [0, 0, _, _, _, 3, _, _, 0, _, _, _, _, 0, 0.2, _, 0],
        [2, 1, 3, *[_] * 12, 1, 2],
    ],
    ids=["scattered gaps", "one outage"],
)
def test_rain_with_many_true_gaps_is_read(read, rain):
    assert values(read(hourly(air_temp=range(len(rain)), rain=rain)), "rain") == rain
