"""The words of column names, in English, Spanish, Portuguese and German, without accents."""

from dataclasses import dataclass

from gapfarm.data.timing import MONTH_S
from gapfarm.durations import DAY_S, HOUR_S

# Each word stands for one or more tags. Names are cut into these words even where nothing
# separates them, as in "Lufttemperatur" or "windspeedmph".
_WORDS = {
    "temp": "t temp tmp tem temperature temperatura temperatur",
    "air": "air aire ar luft out outdoor outdoors outside ext exterior external externa aussen "
    "ambient amb ambiente dry seco seca screen asp aspirated",
    "air temp": "ta tl atmp atemp drybulb tdry",
    "dew": "dew dewp dewpt dwpt dp dpt td rocio orvalho taupunkt tau",
    "hum": "hum humi humid humidity hmdty humedad umi umid umidade feuchte feuchtigkeit",
    "hum rel": "rh relh rhum rf ur",
    "rel": "rel relative relativa relativ",
    "wind": "wind wnd viento vento",
    "speed": "speed spd velocity vel veloc velocidad velocidade rapidez geschwindigkeit geschw",
    "wind speed": "ws wspd wdsp wspeed wv vv ff wg",
    "dir": "dir direction direccion direcao direc richtung bearing",
    "wind dir": "wd wdir wddir dv dd wr",
    "gust": "gust gusts gst wpgt racha rafaga rafagas rajada raj boe boen boee windspitze",
    "max": "max maximum maxima maximo maximale hi high highest peak alta alto hoch hohe hochste "
    "hochst",
    "min": "min minimum minima minimo minimale lo low lowest baja bajo baixa baixo tief "
    "tiefste tiefst niedrig niedrige niedrigste",
    "rain": "rain rainfall precip precipitation prec prcp pcpn ppt lluvia precipitacion chuva "
    "precipitacao regen niederschlag niederschlags lprecip pluviometrico pluviometrica",
    "press": "pressure press pres presion pressao druck",
    "air press": "bp bar baro barom barometer barometric barometrica barometro patm qfe",
    "station": "station stn estacion estacao atm atmos atmospheric atmosferica",
    "abs": "abs absolute absoluta absoluter",
    "sea": "sea msl mar reduced reducida reduziert relativer",
    "press sea": "slp mslp qnh qff altimeter",
    "avg": "avg av ave average mean med media medio promedio prom mittel mittlere mittelwert",
    "total": "tot total sum summe suma",
    "hourly": "hourly hour horaria horario hora stunde stundlich stundlicher",
    "running": "accum accumulated accumulation acc cum cumulative acumulada acumulado acum since",
    "running daily": "daily day today diaria diario dia hoy hoje tag tages taglich taglicher heute",
    "running weekly": "week weekly semana semanal woche wochen wochentlich wochentlicher",
    "running monthly": "month monthly mes mensual mensal monat monats monatlich monatlicher",
    "running yearly": "year yearly annual season ano anual jahr jahres jahrlich jahrlicher",
    "near": "rate intensity intensidad intensidade intensitat tasa taxa flux event evento episodio "
    "ereignis storm tormenta last ultima ultimas letzte",
    "other": "in indoor indoors inside int interior interna internal innen room console soil suelo "
    "solo boden ground grass surface skin water agua wasser leaf hoja folha blatt canopy snow "
    "nieve neve schnee panel logger log box case cabinet enclosure battery batt board cpu "
    "reference ref pot potential virtual sonic wet wetbulb humedo umido chill heat index feels "
    "feel apparent sensacion gefuhlte globe black road sky fuel vapor vapour dampf deficit "
    "saturation specific std sd stdev stddev dev deviation sigma var variance flag qc quality "
    "qual code status count samples samp err error time duration dauer days dias tage hours "
    "run corriente recorrido tendency trend change delta diff yesterday ayer ontem gestern "
    "probability type vertical u v w x y z sin cos component eastward northward upward zonal "
    "meridional to 2nd 3rd extra airlink humeda umida feucht frio calor source uncert uncertainty "
    "attributes quantity precipitable snowfall evaporation evaporacion evapotranspiration et0 "
    "degree range ustar ice sst lake river stream radiometer radiation departure anomaly normal "
    "moisture visibility wave swell forecast",
    "": "point pt pto punto ponto bulb bulbo de del do da la el na no ao a of the at from ant aut "
    "level nivel ins inst instant instantanea smp sample obs value valor wert sensor set s wvt "
    "wvc scalar horizontal amount depth menge true deg hmp hygrovue sht dht bme bmp wxt "
    "lbl port las los por cada calculada convencional",
}
TAGS = {word: frozenset(tags.split()) for tags, words in _WORDS.items() for word in words.split()}

# "near" marks a quantity akin to a variable, such as the rate of rain, and "other" another sensor.

_SUN_AND_SOIL_WORDS = {
    "sun": "solar slr slrw slrkw slrmj slrkj global globale glob ghi gsr shortwave iswr srad "
    "solrad sorad solarad rsds ssrd pyranometer pyrano insolation radtot swdr swd swdn",
    "light": "radiation radiacion radiacao strahlung einstrahlung irradiance irradiancia irradians "
    "irradiation",
    "perhaps": "rad rs rg sw sr irr",
    "down": "in incoming incident down downward downwards downwelling dwn horiz horizontal short "
    "wave kurzwellige onda corta curta",
    "energy": "energy energia exposure",
    "soil": "soil suelo solo boden erdboden sol",
    "ground": "ground earth",
    "water": "water agua wasser moist moisture content contenido gehalt volumetric volume vol",
    "soil water": "vwc swc",
    "other": "net neta neto netto rn nr bilanz reflected refl reflejada refletida reflex rswr oswr "
    "outgoing up upwelling upwards albedo long longwave lw lwr ilwr larga longa langwellige "
    "gegen thermal ir infrared nir par ppfd photo photon photosynthetically quantum uv uva uvb "
    "ultraviolet diffuse diff dif difusa direct directa direta direkt beam dni dhi tilt tilted poa "
    "inclined plane clear clearsky cs toa top extraterrestrial terrestrial theoretical sunshine "
    "angle zenith azimuth elevation altitude pv module power volt volts voltage current charge "
    "shield lux illuminance mv raw tension matric suction ec conductivity permittivity period "
    "gravimetric cb cbar centibar availability",
}
SUN_AND_SOIL_TAGS = TAGS | {
    word: frozenset(tags.split())
    for tags, words in _SUN_AND_SOIL_WORDS.items()
    for word in words.split()
}
"""The words of `TAGS`, some with another sense, and more. See `sun_and_soil`."""

PHRASES = {
    r"dry[ _-]?bulb|bulbo seco": " air temp ",
    r"h[uú]meda relativa": "humedad relativa",
    r"surface[ _](air[ _])?pressure": "station pressure",
    r"one[ _]hour": "1h",
    r"de las \d[\d, y]*\d( horas?)?": "",
    r"(?<=[a-z])h(ö|oe)he": "",
    # The direction "at the maximum" is that of one moment, and not the row's.
    r"(?<=\w) (at|during) (the )?(time of (the )?)?(max(imum)?|min(imum)?|peak|highest|lowest)\b": (
        " time of extreme"
    ),
    # Glued to these, "in" is the unit. Glued to "Temp", it is indoors.
    r"(rainfall|precip(itation)?)in$": r"\1 (in)",
    r"(?<=pressure)in$": " (inHg)",
}
"""Words that mean something else together than apart, and what they stand for."""

PERIODS_S = {
    "hourly": HOUR_S,
    "daily": DAY_S,
    "weekly": 7 * DAY_S,
    "monthly": MONTH_S,
    "yearly": 12 * MONTH_S,
}

MIGHT_BE = {
    "air_temp": (r"temp|therm|bulb|lampotila", r"t[tglmap]?\d*m?|tas|sat"),
    "rel_humidity": (
        r"hum|umid|feucht|fukt|fugt|vocht|kosteus|hygro|wilgot",
        r"(u[ugm]?|r?h[ru]?)\d*m?|hurs",
    ),
    "wind_speed": (
        r"[wv]ind|\bvent|vient|speed|spd|veloc|anemo|tuul|wiatr",
        r"(f[fghm]?|w|ws|v)\d*m?|awnd",
    ),
    "wind_dir": (r"[wv]ind.*(dir|ri[ck]h?t|retn)", r"dd?|wd"),
    "rain": (
        r"rain|prec|pr?cp|lluv|chuv|plu[iv]|piog|reg[en]|neersl|ned(er)?b|nieders|opad|sade",
        r"(r+[dsh]?|p[prt]?|pcalc|tp|ns)\d*h?",
    ),
}
"""For each main variable, patterns for a part of a name, and for a whole one, that suggest it."""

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
    """Allowed, as "running" always is, but a column without them is preferred."""


HARMLESS = "avg station " + " ".join(PERIODS_S)
NAMING_RULES = (
    NamingRule("air_temp", "temp", "air", sure="air"),
    NamingRule("air_temp_max", "temp max", "air abs", sure="air"),
    NamingRule("air_temp_min", "temp min", "air abs", sure="air"),
    NamingRule("dew_point", "dew", "temp air", sure="dew"),
    NamingRule("rel_humidity", "hum", "rel air", sure="rel air"),
    NamingRule("wind_speed", "speed", "wind", sure="wind"),
    NamingRule("wind_dir", "dir", "wind", sure="wind"),
    NamingRule("wind_gust", "gust", "wind speed max", sure="gust"),
    NamingRule("wind_gust", "speed max", "wind", sure="wind"),
    NamingRule("rain", "rain", "total", sure="rain"),
    NamingRule("pressure", "press", "air abs", sure="air station abs", second_best="sea rel"),
)

_ROLES = {
    "stamp": "timestamp datetime datetimestamp date fecha data datum zeitstempel zeitpunkt valid "
    "ts tmstamp epoch unix dt yyyymmdd dateutc fechahora datahora",
    "time": "time tid hora horario zeit uhrzeit hhmm hrmn",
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


ONLY_ALONE = _words("mm mo mon mi mn min ss sec dd dy")
"""Words that name a part of a stamp only as the whole of a name."""
EXTREMES = _words("max maximum maxima minimum minima hi high low peak gust racha tmx tmn tmax tmin")
"""Words that make a column the time of an extreme, and not of its row."""

# Whole column names, without spaces or punctuation.
STATION_NAMES = _words(
    "station stationid stationsid stationcode stationname stationnumber stn stid site siteid "
    "sitename location estacion estacao codigoestacion codigoestacao standort wban "
    "locationid climateidentifier"
)
VARIABLE_NAMES = _words(
    "variable variablename var parameter param element measurement metric quantity sensor "
    "datatype field parametro variavel descripcionsensor messgrosse"
)
SERIES_NAMES = _words("descripcionserie parametro descripcionsensor")
"""Columns that name the exact series, where another one may name only its family."""
VALUE_NAMES = _words("value values val reading datavalue valor valorobservado wert messwert")
UNIT_NAMES = _words("unit units unidad unidade unidadmedida einheit")
COUNTER_NAMES = _words("record recnbr no index line unnamed0 indexlevel0") | {""}

CALM = _words("calm clm calma calmo calmaria windstill windstille")
TRACE = _words("t tr trace traza trazas traço ip spur <0.1 <0,1 <0.01 <0.2")
MARKERS = (
    _words("nan na n/a #n/a null none nil m mm mq missing nd s/d inf -inf +inf vrb var acum accum")
    | CALM
    | TRACE
)
"""Texts that are no reading, besides those made of punctuation alone, such as "---".

A calm is a zero in a wind speed, and so is a trace in rain. Anywhere else they are missing.
"""

SENTINELS = (-999, -999.9, -999.99, -6999, -7999, -9900, -9999, -9999.9, -99999, -999999)
"""Numbers that mean "missing" in any column."""
PERHAPS_SENTINELS = (
    *(-99, -99.9, -99.99, 99, 99.9, 99.99, 990, 999, 999.9, 999.99),
    *(6999, 7999, 9999, 9999.9, 99999, 999999),
)
"""Numbers that mean "missing" where the column could not reach them."""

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
