"""The words of column names, in English, Spanish, Portuguese and German, without accents."""

from dataclasses import dataclass

# Each word stands for one or more tags. Names are cut into these words even where nothing
# separates them, as in "Lufttemperatur" or "windspeedmph".
_WORDS = {
    "temp": "t temp tmp tem temperature temperatura temperatur",
    "air": "air aire ar luft out outdoor outdoors outside ext exterior external externa aussen "
    "ambient amb ambiente dry seco screen",
    "air temp": "ta tl atmp atemp drybulb",
    "dew": "dew dewp dewpt dwpt dp dpt td rocio orvalho taupunkt tau",
    "hum": "hum humi humid humidity hmdty humedad umi umid umidade feuchte feuchtigkeit",
    "hum rel": "rh relh rhum rf ur",
    "rel": "rel relative relativa relativ",
    "wind": "wind wnd viento vento",
    "speed": "speed spd velocity vel veloc velocidad velocidade rapidez geschwindigkeit geschw",
    "wind speed": "ws wspd wspeed wv vv ff wg",
    "dir": "dir direction direccion direcao direc richtung bearing",
    "wind dir": "wd wdir dv dd wr",
    "gust": "gust gusts gst wpgt racha rafaga rafagas rajada boe boen boee windspitze",
    "max": "max maximum maxima maximo maximale hi high highest peak",
    "min": "min minimum minima minimo minimale lo low lowest",
    "rain": "rain rainfall precip precipitation prec prcp pcpn ppt lluvia precipitacion chuva "
    "precipitacao regen niederschlag niederschlags",
    "press": "pressure press pres presion pressao druck",
    "air press": "bp bar baro barom barometer barometric barometrica barometro patm qfe",
    "station": "station stn estacion estacao atm atmos atmospheric atmosferica",
    "abs": "abs absolute absoluta absoluter",
    "sea": "sea msl mar reduced reducida reduziert relativer",
    "press sea": "slp mslp qnh qff altimeter",
    "avg": "avg av ave average mean med media medio promedio prom mittel mittlere mittelwert",
    "total": "tot total sum summe suma",
    "hourly": "hourly hour horaria horario hora stunde",
    "running": "daily day today diaria diario tag tages accum accumulated accumulation acc cum "
    "cumulative acumulada acumulado acum since",
    "other": "in indoor indoors inside int interior interna internal innen room console soil suelo "
    "solo boden ground grass surface skin water agua wasser leaf hoja folha blatt canopy snow "
    "nieve neve schnee panel logger log box case cabinet enclosure battery batt board cpu "
    "reference ref pot potential virtual sonic wet wetbulb humedo umido chill heat index feels "
    "feel apparent sensacion gefuhlte globe black road sky fuel vapor vapour dampf deficit "
    "saturation specific std sd stdev stddev dev deviation sigma var variance flag qc quality "
    "qual code status count samples samp err error time duration dauer rate intensity intensidad "
    "intensidade run tendency trend change delta diff event week weekly month monthly year yearly "
    "storm last probability type vertical u v w x y z sin cos component 2nd 3rd extra airlink",
    "": "point pt pto punto ponto bulb bulbo de del do da la el na no ao a of the at from ant aut "
    "level nivel ins inst instant instantanea smp sample obs value valor wert sensor set s wvt "
    "wvc scalar horizontal amount depth hohe menge true deg hmp hygrovue sht dht bme bmp wxt "
    "lbl port",
}
TAGS = {word: frozenset(tags.split()) for tags, words in _WORDS.items() for word in words.split()}

ALONE = {
    ("hr", None): "hum rel",
    ("hr", "%"): "hum rel",
    ("p", "hPa"): "press",
    ("pa", "hPa"): "press",
    ("p", "mm"): "rain",
    ("pp", "mm"): "rain",
    ("at", "°C"): "air temp",
}
"""Abbreviations that count only as a whole name, and with a unit of the given kind."""


@dataclass(frozen=True)
class NamingRule:
    """The tags that name a variable."""

    variable: str
    needs: str
    allows: str = ""
    """Besides `HARMLESS`; any other tag rules the column out."""
    sure: str = ""
    """Without one of these, a word that we do not know may mean some other sensor."""
    second_best: str = ""
    """Allowed, but a column without them is preferred."""


HARMLESS = "avg hourly station"
NAMING_RULES = (
    NamingRule("air_temp", "temp", "air", sure="air", second_best="running"),
    NamingRule("air_temp_max", "temp max", "air running", sure="air"),
    NamingRule("air_temp_min", "temp min", "air running", sure="air"),
    NamingRule("dew_point", "dew", "temp air running", sure="dew"),
    NamingRule("rel_humidity", "hum", "rel air running", sure="rel air"),
    NamingRule("wind_speed", "speed", "wind running", sure="wind"),
    NamingRule("wind_dir", "dir", "wind running", sure="wind"),
    NamingRule("wind_gust", "gust", "wind speed max running", sure="gust"),
    NamingRule("wind_gust", "speed max", "wind running", sure="wind"),
    NamingRule("rain", "rain", "total", sure="rain", second_best="running"),
    NamingRule(
        "pressure", "press", "air abs running", sure="air station abs", second_best="sea rel"
    ),
)

_ROLES = {
    "stamp": "timestamp datetime datetimestamp date fecha data datum zeitstempel zeitpunkt valid "
    "ts tmstamp epoch unix dt yyyymmdd dateutc fechahora datahora",
    "time": "time hora horario zeit uhrzeit hhmm hrmn",
    "year": "year yr yy yyyy ano anio jahr",
    "month": "month mo mon mm mes monat",
    "day": "day dy dd dia tag",
    "day_of_year": "doy jday julian dayofyear juliano",
    "hour": "hour hr hh stunde",
    "minute": "minute min mn mi minuto",
    "second": "second sec ss segundo sekunde",
}
TIME_ROLES = {word: role for role, words in _ROLES.items() for word in words.split()}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Whole column names, without spaces or punctuation.
STATION_NAMES = _words(
    "station stationid stationsid stationcode stationname stationnumber stn stid site siteid "
    "sitename location estacion estacao codigoestacion codigoestacao standort wban"
)
VARIABLE_NAMES = _words(
    "variable variablename var parameter param element measurement metric quantity sensor "
    "datatype field parametro variavel descripcionsensor messgrosse"
)
VALUE_NAMES = _words("value values val reading datavalue valor valorobservado wert messwert")
UNIT_NAMES = _words("unit units unidad unidade unidadmedida einheit")
COUNTER_NAMES = _words("record recnbr no index line unnamed0 indexlevel0") | {""}

MARKERS = _words("nan na n/a #n/a null none nil m mm missing nd s/d inf -inf +inf vrb var calm")
"""Texts that mean "no reading", besides those made of punctuation alone, such as "---"."""

MONTHS = {
    name: number
    for number, names in enumerate(
        [
            *("jan ene", "feb fev", "mar mrz", "apr abr", "may mai", "jun"),
            *("jul", "aug ago", "sep set", "oct out okt", "nov", "dec dic dez"),
        ],
        start=1,
    )
    for name in names.split()
}

ZONE_HOURS = {
    **{"utc": 0, "gmt": 0, "z": 0, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "brt": -3},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"akst": -9, "hst": -10},
}
