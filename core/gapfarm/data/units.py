"""The units that station files use, their spellings, and the way to the standard units."""

import re
import unicodedata
from dataclasses import dataclass

from gapfarm.arrays import Floats
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S


@dataclass(frozen=True)
class Unit:
    """A unit, as the scale and the zero that convert it to the standard one."""

    name: str
    standard: str
    """The standard unit of the same quantity."""
    scale: float = 1.0
    zero: float = 0.0
    """What this unit reads where the standard unit reads 0."""
    is_energy: bool = False
    """Radiation as each step's total, such as kJ/m². It converts only once it is `over` a time."""

    def over(self, step_s: int) -> "Unit":
        """kJ/m2 over 600 s is kJ/m2/10min, of which one is 1.67 W/m². Other units stay the same."""
        if not self.is_energy:
            return self
        word = next(word for word in ("d", "h", "min", "s") if step_s % _PER_S[word] == 0)
        period = f"{step_s // _PER_S[word]}{word}" if step_s > _PER_S[word] else word
        return Unit(f"{self.name}/{period}", self.standard, self.scale / step_s)

    def to_standard(self, values: Floats) -> Floats:
        return (values - self.zero) * self.scale

    def from_standard(self, values: Floats) -> Floats:
        return values / self.scale + self.zero


COMPASS = Unit("compass16", "°")
FRACTION = Unit("fraction", "%", 100)
_WATTS = Unit("W/m2", "W/m²")
_BY_VOLUME = Unit("m3/m3", "m³/m³")
_PER_CENT_BY_VOLUME = Unit("vol%", "m³/m³", 0.01)


def _energy(name: str, joules: float) -> Unit:
    return Unit(name, _WATTS.standard, joules, is_energy=True)


# The first unit of each quantity is its standard unit. Spellings are as `_squeeze` leaves them.
_SPELLINGS = {
    Unit("degC", "°C"): "c celsius centigrade",
    Unit("degF", "°C", 5 / 9, 32): "f fahrenheit",
    Unit("K", "°C", 1, 273.15): "k kelvin",
    Unit("%", "%"): "% %rh rh% %hr %rf pct percent porcentaje prozent procent",
    FRACTION: "fraction 01",
    Unit("m/s", "m/s"): "m/s ms ms1 mps m/sec m/seg meters/second metres/second meter/second "
    "metre/second meter/sekund",
    Unit("km/h", "m/s", 1 / 3.6): "km/h kmh kmh1 kph kmph km/hr kilometers/hour",
    Unit("mph", "m/s", 0.44704): "mph mp/h mi/h mi/hr miles/hour",
    Unit("knot", "m/s", 1852 / 3600): "knot knots kt kts kn knoten nudos",
    Unit("ft/s", "m/s", 0.3048): "ft/s fps feet/second",
    Unit("deg", "°"): "deg degt degtrue degn degfromn ø",
    Unit("10deg", "°", 10): "10deg 10sdeg",
    Unit("rad", "°", 57.29577951308232): "radian radians",
    COMPASS: "compass16",
    Unit("mm", "mm"): "mm millimeter millimeters millimetre millimetres l/m2 kg/m2 kgm2",
    Unit("cm", "mm", 10): "cm",
    Unit("metre", "mm", 1000): "",  # A bare "m" is far more often a height, or means "missing".
    Unit("in", "mm", 25.4): "in inch inches",
    Unit("hPa", "hPa"): "hpa mb mbar mbars millibar millibars hectopascal hektopascal",
    Unit("kPa", "hPa", 10): "kpa",
    Unit("Pa", "hPa", 0.01): "pa pascal",
    Unit("inHg", "hPa", 33.8638866667): "inhg incheshg",
    Unit("mmHg", "hPa", 1.33322387415): "mmhg torr",
    Unit("psi", "hPa", 68.9475729318): "psi",
    # A "²" that was saved in another encoding is lost, which leaves "W/m".
    _WATTS: "w/m2 wm2 w/m watt/m2 watts/m2 watts/meter2 watt/kvadratmeter",
    Unit("kW/m2", "W/m²", 1000): "kw/m2 kwm2 kw/m",
    _energy("J/m2", 1): "j/m2 jm2",
    _energy("kJ/m2", 1e3): "kj/m2 kjm2 kj/m",
    _energy("MJ/m2", 1e6): "mj/m2 mjm2 mj/m",
    _energy("J/cm2", 1e4): "j/cm2 jcm2",
    _energy("Wh/m2", 3600): "wh/m2 whm2",
    _energy("kWh/m2", 3.6e6): "kwh/m2 kwhm2 kwhr/m2",
    _energy("langley", 41_840): "ly langley langleys cal/cm2",
    _BY_VOLUME: "m3/m3 m3m3 cm3/cm3 cm3cm3 v/v",
    _PER_CENT_BY_VOLUME: "vol% %vol %vwc vwc% %v/v",
    # National services publish tenths as whole numbers.
    Unit("0.1degC", "°C", 0.1): "01degc 01c",
    Unit("0.1m/s", "m/s", 0.1): "01m/s",
    Unit("0.1mm", "mm", 0.1): "01mm",
    Unit("0.01in", "mm", 0.254): "001in 001inch 001inches",
    Unit("0.1hPa", "hPa", 0.1): "01hpa",
}

UNITS = {unit.name: unit for unit in _SPELLINGS}
IMPERIAL = ("degF", "mph", "in", "inHg", "0.01in")
_BY_SPELLING = {text: unit for unit, texts in _SPELLINGS.items() for text in texts.split()}
_PER_S = {
    "s": 1,
    "min": MINUTE_S,
    "h": HOUR_S,
    "hr": HOUR_S,
    "hour": HOUR_S,
    "d": DAY_S,
    "day": DAY_S,
}
_DEGREE = re.compile(r"[°º˚*]|degrees?|degs|grader|grados?|graus?|grad\b|\bgr\b", re.IGNORECASE)


def _squeeze(text: str) -> str:
    text = _DEGREE.sub("deg", text.replace("**", ""))
    text = unicodedata.normalize("NFKC", text).casefold().replace("°", "deg")
    text = re.sub(r"(deg)+", "deg", re.sub(r"[^a-z0-9%/ø]", "", text.replace(" per ", "/")))
    text = re.sub(r"/(?:sq(c?m)|(c?m)sq)", r"/\1\g<2>2", text)  # "W/sq.m" and "J/cm sq."
    return re.sub(r"^(deg|o)(?=(c|f|k|celsius|fahrenheit|kelvin)$)", "", text)


def find_unit(text: str) -> Unit | None:
    """The unit that `text` spells, such as "°F", "Deg C" or "m s-1"."""
    return UNITS.get(text) or _BY_SPELLING.get(_squeeze(text)) or _energy_rate(text)


def _energy_rate(text: str) -> Unit | None:
    """Such as "MJ/m²/day", "MJ m-2 d-1" and "kJ/m2/10min"."""
    periods = "|".join(_PER_S)
    match = re.fullmatch(rf"(.+?2)/?([1-9]\d{{0,7}})?({periods})1?", _squeeze(text))
    if match and (unit := _BY_SPELLING.get(match[1])) and unit.is_energy:
        return unit.over(int(match[2] or 1) * _PER_S[match[3]])
    return None


def fitting(variable: str, *units: Unit | None) -> Unit | None:
    """The first of these that a standard variable can come in. Of soil, "%" is by volume."""
    standard = STANDARD[variable].unit
    if standard == _BY_VOLUME.standard:
        alike: dict[Unit | None, Unit] = {UNITS["%"]: _PER_CENT_BY_VOLUME, FRACTION: _BY_VOLUME}
        units = tuple(alike.get(unit, unit) for unit in units)
    return next((unit for unit in units if unit and unit.standard == standard), None)


def rain_rate(text: str) -> tuple[Unit, int] | None:
    """The unit of depth, and the seconds that it is counted over, in "mm/h" or "kg m-2 s-1"."""
    match = re.fullmatch(r"(.+?)(?: ?/ ?| per )([a-z]+)|(.+) ([a-z]+)\W*-1", text.strip().lower())
    if match is None:
        return None
    unit, period = find_unit(match[1] or match[3]), match[2] or match[4]
    return (unit, _PER_S[period]) if unit and unit.standard == "mm" and period in _PER_S else None


def units_of(variable: str) -> list[Unit]:
    """The units that a standard variable can come in, its standard unit first."""
    return [unit for unit in UNITS.values() if unit.standard == STANDARD[variable].unit]
