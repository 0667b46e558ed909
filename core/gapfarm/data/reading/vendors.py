"""What the words of a header cannot tell: each vendor's codes, unstated units and markers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gapfarm.data.options import DateOrder
from gapfarm.data.reading.table import fold

RainTotal = Literal["step", "running", "since_routine_report"]


@dataclass(frozen=True)
class Vendor:
    name: str
    signature: str
    """A pattern for the column names, in lower case, each between two bars."""
    codes: Mapping[str, str] = field(default_factory=dict)
    """For each variable, its columns as `code:unit`, the preferred one first."""
    only_codes: bool = False
    """Its other column names would mislead if they were read as words."""
    utc: bool = False
    date_orders: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
    sentinels: tuple[float, ...] = ()
    """Numbers that mean "missing" in the columns that are not standard variables."""
    trace: float | None = None
    """The number that means "a trace of rain"."""
    rain: RainTotal = "step"
    rejected: str | None = None
    """A pattern for the cells of column F_X that reject the value in column X."""

    def decode(self, name: str) -> tuple[str, str, int] | None:
        """A column's variable, its unit, and its place in the order of preference."""
        for variable, entries in self.codes.items():
            for place, entry in enumerate(entries.split()):
                code, _, unit = entry.partition(":")
                if re.fullmatch(code, fold(name).replace(" ", "")):
                    return variable, unit, place
        return None


UNKNOWN_VENDOR = Vendor("", "")

VENDORS = (
    Vendor(
        "Davis WeatherLink",
        r"\|(temp out|out temp)\|.*\|(out hum|hum out)\|",
        {"wind_gust": "hispeed"},
        date_orders=("dmy", "mdy"),
    ),
    Vendor(
        "Campbell Scientific",
        r"\|(timestamp|tmstamp)\|(record|recnbr)\|",
        # The WindVector instruction writes speed, direction and its deviation, all under one unit.
        {"wind_speed": r".*_wvc\(1\) .*_s_wvt", "wind_dir": r".*_wvc\(2\):deg .*_d1_wvt:deg"},
    ),
    Vendor("Onset HOBO", r"lgr s/n|\|date time\W+gmt"),
    Vendor(
        "NOAA NDBC",
        r"\|w(d|dir)\|wspd\|",
        {
            "air_temp": "atmp:degC",
            "dew_point": "dewp:degC",
            "wind_speed": "wspd:m/s",
            "wind_gust": "gst:m/s",
            "wind_dir": "wdir wd",
            "pressure": "pres:hPa bar:hPa",
        },
        only_codes=True,
        utc=True,
        sentinels=(99, 999, 9999),
    ),
    Vendor(
        "Iowa Environmental Mesonet",
        r"\|valid(\(\w+\))?\|(.*\|)?(tmp[fc]|dwp[fc]|relh|sknt|drct|p01[im])\|",
        {
            "air_temp": "tmpf:degF tmpc:degC",
            "dew_point": "dwpf:degF dwpc:degC",
            "rel_humidity": "relh:%",
            "wind_speed": "sknt:knot sped:mph",
            "wind_gust": "gust:knot gust_mph:mph",
            "wind_dir": "drct",
            "rain": "p01i:in p01m:mm",
            "pressure": "alti:inHg mslp:hPa",
        },
        only_codes=True,
        trace=0.0001,
        rain="since_routine_report",
    ),
    Vendor(
        "Deutscher Wetterdienst",
        r"\|mess_datum",
        {
            "air_temp": "tt_10:degC tt_tu:degC tt:degC tt_ter:degC tmk:degC",
            "air_temp_max": "tx_10:degC txk:degC",
            "air_temp_min": "tn_10:degC tnk:degC",
            "dew_point": "td_10:degC td:degC td_std:degC",
            "rel_humidity": "rf_10:% rf_tu:% rf_std:% rf_ter:% upm:%",
            "wind_speed": "ff_10:m/s f:m/s ff:m/s fm:m/s",
            "wind_gust": "fx_10:m/s fx_911:m/s fx:m/s",
            "wind_dir": "dd_10 d dd",
            "rain": "rws_10:mm r1:mm rs_01:mm rs_05:mm rsk:mm rs:mm",
            "pressure": "pp_10:hPa p0:hPa p_std:hPa pm:hPa p:hPa",
        },
        only_codes=True,
        utc=True,
    ),
    Vendor(
        "NOAA NERRS",
        r"\|f_(atemp|rh|wspd)\|",
        {
            "air_temp": "atemp:degC",
            "air_temp_max": "maxtemp:degC",
            "air_temp_min": "mintemp:degC",
            "rel_humidity": "rh:%",
            "wind_speed": "wspd:m/s",
            "wind_gust": "maxwspd:m/s",
            "wind_dir": "wdir",
            "rain": "totprcp:mm",
            "pressure": "bp:hPa",
        },
        only_codes=True,
        rejected=r"^<?-[345]\b",
    ),
    Vendor("INMET", r"\|data[^|]*\|hora \(?utc", date_orders=("dmy",)),
    Vendor(
        "KNMI",
        r"stn\|yyyymmdd\|hh?\|",
        {
            "air_temp": "t:0.1degC",
            "dew_point": "td:0.1degC",
            "rel_humidity": "u:%",
            "wind_speed": "fh:0.1m/s ff:0.1m/s",
            "wind_gust": "fx:0.1m/s",
            "wind_dir": "dd",
            "rain": "rh:0.1mm",
            "pressure": "p:0.1hPa",
        },
        only_codes=True,
        utc=True,
        trace=-1,
    ),
    Vendor(
        "Meteostat",
        r"\|(dwpt\|rhum|rhum\|prcp|tavg\|tmin\|tmax\|prcp)\|",
        {
            "air_temp": "temp:degC tavg:degC",
            "air_temp_max": "tmax:degC",
            "air_temp_min": "tmin:degC",
            "dew_point": "dwpt:degC",
            "wind_speed": "wspd:km/h",
            "wind_gust": "wpgt:km/h",
            "rain": "prcp:mm",
            "pressure": "pres:hPa",
        },
    ),
    Vendor(
        "NASA POWER",
        r"\|year\|(mo\|dy|doy)\|(.*\|)?(t2m|rh2m|ws10m|ws2m)\|",
        {
            "air_temp": "t2m:degC",
            "air_temp_max": "t2m_max:degC",
            "air_temp_min": "t2m_min:degC",
            "dew_point": "t2mdew:degC",
            "rel_humidity": "rh2m:%",
            "wind_speed": "ws10m:m/s ws2m:m/s",
            "wind_dir": "wd10m wd2m",
            "pressure": "ps:kPa",
        },
        only_codes=True,
    ),
    Vendor(
        "FLUXNET",
        r"\|timestamp_start\|timestamp_end\|",
        {
            "air_temp": "ta:degC ta_1_1_1:degC ta_f:degC",
            "rel_humidity": "rh:% rh_1_1_1:%",
            "wind_speed": "ws:m/s ws_1_1_1:m/s ws_f:m/s",
            "wind_dir": "wd wd_1_1_1",
            "rain": "p:mm p_1_1_1:mm p_f:mm",
            "pressure": "pa:kPa pa_1_1_1:kPa pa_f:kPa",
        },
        only_codes=True,
    ),
    Vendor(
        "Ambient Weather",
        r"\|(baromrelin|dailyrainin)\|",
        {"rain": "dailyrainin:in", "pressure": "baromabsin:inHg baromrelin:inHg"},
        rain="running",
    ),
)


def recognise(names: Sequence[str]) -> Vendor:
    header = f"|{'|'.join(map(fold, names))}|"
    return next((v for v in VENDORS if re.search(v.signature, header)), UNKNOWN_VENDOR)
