"""Reads a column's name: its unit, the variable that it could be, and how likely that is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from gapfarm.data.reading.table import composed, fold
from gapfarm.data.reading.vocabulary import (
    ALONE,
    COUNTER_NAMES,
    EXTREMES,
    HARMLESS,
    NAMING_RULES,
    ONLY_ALONE,
    PERIODS_S,
    PHRASES,
    SUN_AND_SOIL_TAGS,
    TAGS,
    TIME_ROLES,
    ZONE_HOURS,
)
from gapfarm.data.units import COMPASS, Unit, find_unit
from gapfarm.data.variables import STANDARD
from gapfarm.durations import HOUR_S, MINUTE_S

_LONGEST_NAME = 200
_SERIAL_NUMBERS = re.compile(r"(LGR|SEN) S/N: *[\w-]*,? ?|\(S-\w+ [\d:-]+\)", re.IGNORECASE)
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_OTHER_UNITS = re.compile(
    r"(mm|in|cm)[/_ ]?(h|hr|hour|min)\b|g/(kg|m)|w/m|\b(m?v|volts?)\b|ohm"
    r"|j/c?m|mol|\bpp[mb]\b|m3/|[(\[](km|ft|s|sec|min|h|hours?|days?)[)\]]"
)
_WORD_ENDS = r"(?:(?![a-z/])|(?-i:(?=[A-Z][a-z])))"
_HEIGHT = re.compile(
    # On a mast, the side of the boom may follow: "Spd80mS" is 80 m up, to the south.
    r"(?<![\d.])(\d+(?:\.\d+)?)(?:m[ns]?[ew]?(?!-1)|[ _-]?(?:m|meters|metres|metros|(cm|ft)))"
    + _WORD_ENDS,
    re.IGNORECASE,
)
_METRES = {"": 1.0, "cm": 0.01, "ft": 0.3048}
_PERIOD = re.compile(
    r"(\d{1,6})[ _-]?(?:(m)in(?:ut(?:e|o|al|en))?|(s)ec|(h)(?:r|our|ora)?)s?(?![a-z])",
    re.IGNORECASE,
)
_SECONDS = {"s": 1, "m": MINUTE_S, "h": HOUR_S}
_GLUED_UNITS = ("mph", "kmh", "kph", "hpa", "mm", "ms", "c", "f")
_USUAL_HEIGHT_M = {"wind_speed": 10.0, "wind_dir": 10.0, "wind_gust": 10.0}


@dataclass(frozen=True)
class Meaning:
    """The variable and the unit that a column's name suggests, and how strongly."""

    variable: str
    unit: Unit | None
    doubt: float
    """Of several columns for one variable, the one with the least doubt is used."""
    sure: bool = True
    """False where a word that we do not know may mean some other sensor."""
    number: int = 0
    """The 2 of "AirTC_2"."""
    tags: frozenset[str] = frozenset()
    period_s: int = 0
    """The time that the name says each value covers, as in "Weekly Rain"; 0 if it says none."""
    is_fragment: bool = False
    """Whether it rests on a letter or two, such as the "wd" of "smd_wd", which may mean much."""
    has_strange_words: bool = False
    is_assumed: bool = False
    """Whether the unit is only the usual one, which nothing in the file states."""
    is_ours: bool = False
    """Whether the column has the very name of the standard variable."""


def bare(name: str) -> str:
    """Only the letters and digits of a name."""
    return re.sub(r"[\W_]", "", fold(name))


def own_name(name: str) -> str:
    """The name of a column that is no standard variable: its heading, less serial numbers."""
    return " ".join(_SERIAL_NUMBERS.sub("", name).replace("()", "").split())


def is_bookkeeping(name: str) -> bool:
    """Whether a column only counts the rows, or repeats a part of the stamp."""
    name = own_name(name)
    return bare(name) in COUNTER_NAMES or (time_role(name) is not None and " " not in name)


def is_other_sensor(name: str) -> bool:
    """Whether a name has a word, such as "soil" or "indoor", that rules out every variable."""
    name, unit = split_unit(plain_name(name))
    return "other" in _tags(list(words_of(name)), unit)


def plain_name(name: str) -> str:
    """Without serial numbers, and with each phrase as the words that it stands for."""
    name = own_name(composed(name[:_LONGEST_NAME]))
    for phrase, words in PHRASES.items():
        name = re.sub(phrase, words, name, flags=re.IGNORECASE)
    return name


def written_unit(name: str) -> str | None:
    """The text that ends a name in brackets or after a dash, even if it is no unit we know."""
    match = re.search(r"[(\[]([^()\[\]]*[^\d()\[\]])[)\]]$|(?: - |, )(\S+)$", own_name(name))
    return match and (match[1] or match[2])


def unit_in_name(name: str) -> Unit | None:
    return split_unit(plain_name(name))[1]


def _has_weathers_unit(name: str) -> bool:
    """As "HR (%)" and "Min (°C)" have. The "mm" of "Time (hh:mm)" is none."""
    return ":" not in name and unit_in_name(name) is not None


def time_role(name: str) -> str | None:
    """The part of a stamp that a column of this name would hold."""
    if bare(name) in ("doy", "dayofyear", "diajuliano", "julianday"):
        return "day_of_year"
    if alone := TIME_ROLES.get(bare(_BRACKETS.sub("", name[:_LONGEST_NAME]))):
        return alone if alone in ("stamp", "time") or not _has_weathers_unit(name) else None
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _BRACKETS.sub(" ", name[:_LONGEST_NAME]))
    words = re.findall(r"[a-z]+", fold(spaced))
    # Within a longer name, "mm" and "min" are far more often a unit and a minimum.
    roles = [TIME_ROLES[word] for word in words if word in TIME_ROLES and word not in ONLY_ALONE]
    if any(word in EXTREMES for word in words) and words[1:]:
        return None  # "Date of Max" is no row's stamp.
    if "stamp" in roles:
        return "stamp"
    if any(TAGS.get(word) for word in words if word not in TIME_ROLES) or _has_weathers_unit(name):
        return None  # "Hour Rain" and "Day_H2O_mm" are no part of a stamp.
    return TIME_ROLES.get(bare(name)) or next(
        iter(roles), "time" if bare(name) in ZONE_HOURS else None
    )


@lru_cache(maxsize=4096)
def meaning(name: str, stated_unit: str = "") -> Meaning | None:
    """What a column could be, given its name and any unit that the file gives elsewhere."""
    name = plain_name(name)
    if _OTHER_UNITS.search(fold(f"{name} {stated_unit}")):
        return None
    heights = [float(size) * _METRES[unit.lower()] for size, unit in _HEIGHT.findall(name)]
    periods_s = [int(n) * _SECONDS["".join(unit).lower()] for n, *unit in _PERIOD.findall(name)]
    name, unit = split_unit(_HEIGHT.sub(" ", _PERIOD.sub(" ", name)))
    words = list(words_of(name))
    if glued := [word for word in words if word in _GLUED_UNITS]:
        words, unit = [word for word in words if word not in glued], unit or find_unit(glued[0])
    unit = find_unit(stated_unit) or unit
    tags = _tags(words, unit)
    numbers = [int(word) for word in words if word.isdigit()]
    unknown = sum(word not in TAGS and not word.isdigit() for word in words) if words[1:] else 0
    period_s = max([*periods_s, *(PERIODS_S[tag] for tag in tags & PERIODS_S.keys())], default=0)
    longer_than_a_day = sum(
        period_s >= length_s > PERIODS_S["daily"] for length_s in PERIODS_S.values()
    )
    for rule in NAMING_RULES:
        needs, second_best = set(rule.needs.split()), {"running", *rule.second_best.split()}
        if not needs <= tags <= needs | second_best | {*f"{rule.allows} {HARMLESS}".split()}:
            continue
        if unit and unit.standard != STANDARD[rule.variable].unit:
            # Some loggers give a direction the unit of the speed.
            if (rule.variable, unit.standard) != ("wind_dir", "m/s"):
                continue
            unit = None
        explicit = not tags.isdisjoint(rule.sure.split())
        odd_height = any(height != _USUAL_HEIGHT_M.get(rule.variable, 2.0) for height in heights)
        doubt = (
            4 * (len(tags & second_best) + longer_than_a_day) + unknown + bool(numbers) + odd_height
        )
        doubt_less = 2 * explicit + 0.5 * ("avg" in tags) + 0.25 * ("gust" in tags)
        # A temperature at 10 cm is that of the soil, or of the air just over the grass.
        near_ground = min(heights, default=2) < 1.1 and rule.variable != "rain"
        return Meaning(
            variable=rule.variable,
            unit=unit,
            doubt=doubt - doubt_less,
            sure=(explicit or not unknown) and not near_ground,
            number=max(numbers, default=0),
            tags=tags,
            period_s=period_s,
            has_strange_words=unknown > 0,
            is_fragment=all(len(word) <= 2 for word in words if needs & TAGS.get(word, set())),
        )
    return None


def _tags(words: list[str], unit: Unit | None) -> frozenset[str]:
    kind = unit.standard if unit else None
    if len(words) == 1 and (words[0], kind) in ALONE:
        return frozenset(ALONE[words[0], kind].split())
    tags = frozenset[str]().union(*(TAGS.get(word, ()) for word in words))
    if tags == {"air"} and kind == STANDARD["air_temp"].unit:
        return tags | {"temp"}
    if "wind" in tags and tags.isdisjoint({"speed", "dir", "gust"}):
        return tags | {"dir" if kind == COMPASS.standard else "speed"}
    return tags


def split_unit(name: str) -> tuple[str, Unit | None]:
    """The name without its unit, and the unit."""
    found = [(m, unit) for m in _BRACKETS.finditer(name) if (unit := find_unit(m[1]))]
    if found:
        for match, _ in reversed(found):
            name = f"{name[: match.start()]} {name[match.end() :]}"
        return name, found[0][1]
    tokens = [token for token in re.split(r"[\s_,()\[\]]+", name) if re.search(r"[^-.]", token)]
    # The longest unit wins, since "in Hg" is not inches, and then the last, as in "Rain in mm".
    for size in (3, 2, 1):
        for first in range(len(tokens) - size, -1, -1):
            before, after = tokens[:first], tokens[first + size :]
            unit = find_unit(" ".join(tokens[first : first + size]))
            of = after and fold(tokens[first]) == "of" and tokens[first] != "oF"
            if unit and (before or after) and not of and _is_unit(unit, before, after):
                before = (
                    before[:-1] if fold(" ".join(before[-1:])) in ("in", "en", "em") else before
                )
                return " ".join(before + after), unit
    return name, None


def _is_unit(unit: Unit, before: list[str], after: list[str]) -> bool:
    """Whether a word is meant as a unit: "In Temp" has no inches, and "F_ATemp" no degrees."""
    if unit.name == "in":
        return any("rain" in TAGS.get(word, ()) for word in words_of(" ".join(before + after)))
    return not unit.name[0].isdigit() and (bool(before) or unit.name not in ("K", "Pa"))


def words_of(name: str, *, of_sun_and_soil: bool = False) -> Iterator[str]:
    for token in re.findall(r"2nd|3rd|\d{1,9}|[^\W\d_]+", name, re.IGNORECASE):
        if pieces := _pieces(fold(token), of_sun_and_soil):
            yield from pieces
        else:
            for part in re.split(r"(?<=[a-z])(?=[A-Z])", token):
                yield from _pieces(fold(part), of_sun_and_soil) or (fold(part),)


@lru_cache(maxsize=4096)
def _pieces(token: str, of_sun_and_soil: bool) -> tuple[str, ...]:
    """The fewest known words that spell a token, such as air, t and c; none if it has others."""
    tags = SUN_AND_SOIL_TAGS if of_sun_and_soil else TAGS
    if token in tags or token in _GLUED_UNITS:
        return (token,)
    splits = [
        (token[:cut], *rest)
        for cut in range(1, len(token))
        if token[:cut] in tags and (rest := _pieces(token[cut:], of_sun_and_soil))
        # Short filler words would spell almost anything.
        if all(
            len(word) > 2 or tags.get(word, True) or word == "pt" for word in (token[:cut], *rest)
        )
    ]
    return min(splits, key=len, default=())
