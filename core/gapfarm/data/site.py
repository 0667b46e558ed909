"""Where a station stands, as users type it and as outputs write it."""

import re
from dataclasses import dataclass
from math import cos, hypot, radians
from typing import Any

_NUMBER = r"([-+]?\d+(?:\.\d*)?)"
_WRITTEN = re.compile(
    rf"{_NUMBER}°? ?([NS])?[,; ]+{_NUMBER}°? ?([EW])?(?:[,; ]+{_NUMBER} ?m?)?", re.IGNORECASE
)
_KM_A_DEGREE = 111.2


@dataclass(frozen=True)
class Site:
    latitude: float
    """Degrees north."""
    longitude: float
    """Degrees east, from −180 to 180."""
    elevation_m: float | None = None

    @classmethod
    def of(cls, given: Any) -> "Site":
        """From "46.83,10.83,2659", "15.6S 48.13W 1143m", or a list of two or three numbers.

        Anything else raises ValueError.
        """
        if isinstance(given, list | tuple):
            given = ",".join(str(part) for part in given if part is not None)
        text = str(given).replace("\N{MINUS SIGN}", "-").strip(" ()[]")
        if not (match := _WRITTEN.fullmatch(text)):
            raise ValueError(
                f'"{text}" is not a site; write latitude, longitude and perhaps metres above the '
                "sea, with decimal points, like -15.6,-48.13,1143"
            )
        north, east = _signed(match[1], match[2]), _signed(match[3], match[4])
        elevation_m = float(match[5]) if match[5] else None
        if abs(north) > 90:
            raise ValueError(f"the latitude comes first, and lies within ±90, unlike {north:g}")
        if not -180 <= east <= 360:
            raise ValueError(f"a longitude lies within ±180, unlike {east:g}")
        if elevation_m is not None and not -450 <= elevation_m <= 8850:
            raise ValueError(f"no station stands at {elevation_m:g} m")
        return cls(round(north, 5), round(east - 360 if east > 180 else east, 5), elevation_m)

    def __str__(self) -> str:
        """With no minus sign in front, which a spreadsheet would take for a formula."""
        north = _degrees(self.latitude) + ("S" if self.latitude < 0 else "N")
        east = _degrees(self.longitude) + ("W" if self.longitude < 0 else "E")
        return f"{north} {east}" + ("" if self.elevation_m is None else f" {self.elevation_m:g}m")

    def km_from(self, other: "Site") -> float:
        """On a flat map, which is good enough to tell near from far."""
        east = (self.longitude - other.longitude + 180) % 360 - 180
        north = self.latitude - other.latitude
        return _KM_A_DEGREE * hypot(north, east * cos(radians(self.latitude)))


def _signed(number: str, side: str | None) -> float:
    return -abs(float(number)) if side in ("S", "s", "W", "w") else float(number)


def _degrees(angle: float) -> str:
    return f"{abs(angle):.5f}".rstrip("0").rstrip(".")
