"""The many ways to write one true record, none of which changes what it means."""

import gzip
from dataclasses import dataclass

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tests.laws.truth import CHANCE, TO_STANDARD, Truth

UNITS = {
    "air_temp": ("degC", "degF", "K"),
    "rel_humidity": ("%",),
    "wind_speed": ("m/s", "km/h", "mph"),
    "rain": ("mm", "in"),
    "pressure": ("hPa", "kPa"),
    "shortwave": ("W/m2", "kJ/m2/h", "MJ/m2/d"),
    "soil_moisture_10cm": ("m3/m3", "vol%"),
}
HEADINGS = {
    "air_temp": "Air Temp",
    "rel_humidity": "RH",
    "wind_speed": "Wind Speed",
    "rain": "Precip",
    "pressure": "Air Pressure",
    "shortwave": "Solar Radiation",
    "soil_moisture_10cm": "Soil Moisture 10 cm",
}
CAMPBELL = {
    "air_temp": "AirTC_Avg",
    "rel_humidity": "RH_Avg",
    "wind_speed": "WS_Avg",
    "rain": "Rain_Tot",
    "pressure": "BP_Avg",
    "shortwave": "SlrW_Avg",
    "soil_moisture_10cm": "VWC_10cm_Avg",
}
CONTAINERS = (".csv", ".csv.gz", ".txt", ".parquet", ".xlsx")


@dataclass(frozen=True)
class Spelling:
    truth: Truth
    seed: int = 0
    """Chooses each file's units, and the order of its columns."""
    clock: str = "local"
    """Stamps are `local` with the zone as an option, or have their `offsets`, or are in `utc`."""
    counter: bool = False
    order: str = "oldest first"
    files: int = 1
    container: str = ".csv"

    @property
    def options(self):
        """What a user must say, since the files do not."""
        zone = self.truth.zone
        return {"time_zone": zone} if zone and self.clock != "offsets" else {}

    @property
    def unknown(self):
        """The cells that these files do not tell: a counter's first, and those of its gaps."""
        rain = self.truth.readings.rain
        return {"rain": (rain + rain.shift()).isna().to_numpy() & self.counter}

    def unit(self, name, file=0):
        return str(np.random.default_rng([self.seed, file]).choice(UNITS[name]))

    def table(self, file=0):
        """All the rows, with this file's units and columns."""
        logged = self.truth.logged.copy()
        if self.counter:
            start = 12.4 * (self.seed % 2)  # One that starts at 0 looks like rain for longest.
            logged["rain"] = (start + self.truth.weather.rain.cumsum()).where(logged.rain.notna())
        columns = {}
        for name in np.random.default_rng([self.seed, file]).permutation(list(logged)).tolist():
            # One gauge has one counter, which does not change its unit.
            unit = self.unit(name, 0 if name == "rain" and self.counter else file)
            zero, one = TO_STANDARD[unit](np.array([0.0, 1.0]))
            columns[f"{HEADINGS[name]} ({unit})"] = ((logged[name] - zero) / (one - zero)).round(6)
        table = pd.DataFrame(columns).reset_index(drop=True)
        table.insert(0, "timestamp", self._stamps(logged.index))
        return table

    def _stamps(self, index):
        if index.tz is None or self.clock == "local":
            return index.strftime("%Y-%m-%d %H:%M:%S")
        if self.clock == "utc":
            return index.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")
        return [stamp.isoformat() for stamp in index]

    def write(self, folder, name="ridge"):
        """The station's files. Several overlap by a few rows, and come in any order."""
        rng, paths = np.random.default_rng(self.seed), []
        rows = len(self.truth.logged)
        cuts = [0, *(self._cut(rows * part // self.files) for part in range(1, self.files)), rows]
        for file in range(self.files):
            stop = self._cut(cuts[file + 1] + rng.integers(8))
            table = self.table(file)[cuts[file] : stop]
            if self.order == "newest first":
                table = table[::-1]
            elif self.order == "shuffled":
                table = table.sample(frac=1, random_state=file)
            paths.append(folder / f"{name}{f' part {file}' if file else ''}{self.container}")
            self._save(table, paths[-1])
        return [paths[each] for each in rng.permutation(self.files)]

    def _cut(self, row):
        """The next row at which a file can end without parting the passes of a repeated hour."""
        repeated = np.r_[self.truth.logged.index.tz_localize(None).duplicated(keep=False), [0] * 9]
        return row + int(repeated[row:].argmin())

    def _save(self, table, path):
        if self.container == ".parquet":
            table.to_parquet(path, index=False)
        elif self.container == ".xlsx":
            table.to_excel(path, index=False)
        else:
            content = self.text(table).encode()
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    def text(self, table):
        if self.truth.averaged:
            return as_campbell(table)
        if self.container == ".txt":
            return table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
        return table.to_csv(index=False, lineterminator="\n")


def as_campbell(table):
    """A TOA5 file, whose header says that each value is an average or a total."""
    variables = {heading: name for name, heading in HEADINGS.items()}
    headings, units = zip(*(each[:-1].split(" (") for each in table.columns[1:]), strict=True)
    names = [CAMPBELL[variables[heading]] for heading in headings]
    header = [
        ["TOA5", "ridge", "CR300", "1", "OS", "CPU:a.CR300", "1", "Table"],
        ["TIMESTAMP", "RECORD", *names],
        ["TS", "RN", *units],
        ["", "", *(name[-3:] for name in names)],
    ]
    lines = [",".join(f'"{cell}"' for cell in row) for row in header]
    for record, stamp, *values in table.itertuples():
        cells = ['"NAN"' if np.isnan(value) else str(value) for value in values]
        lines.append(",".join([f'"{stamp}"', str(record), *cells]))
    return "\r\n".join([*lines, ""])


@st.composite
def spellings(draw, truths, **fixed):
    truth, chance = draw(truths), draw(CHANCE)
    clock = fixed.get("clock") or chance.choice(["local", "offsets", "utc"])
    # Only the order of local stamps tells the two passes of a repeated hour apart.
    orders = ["oldest first", "newest first", *(["shuffled"] if clock != "local" else [])]
    drawn = {
        "seed": chance.getrandbits(32),
        "clock": clock,
        # Nothing tells a counter that is read once a day, for a few weeks, from a wet season.
        "counter": chance.random() < 0.5 and not (truth.averaged or truth.is_daily),
        "order": chance.choice(orders),
        "files": chance.randint(1, 3),
        "container": chance.choice(CONTAINERS[:2] if truth.averaged else CONTAINERS),
    }
    return Spelling(truth, **drawn | fixed)
