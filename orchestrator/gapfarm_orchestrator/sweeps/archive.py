"""A sweep as one zip file. docs/handover.md describes its members."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model
from sqlalchemy import JSON, Connection, LargeBinary, Table, exc

from gapfarm.data import limits
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.errors import InputError, at
from gapfarm.files import check_output, replacing, write_csv
from gapfarm.forms import Form
from gapfarm.jobs import parse_job
from gapfarm.release import PROTOCOL, version
from gapfarm.store import queries, tables
from gapfarm.store.schema import REVISION
from gapfarm.store.sweeps import RECORD, TABLES, Row, find_sweep, races_of, sweep_rows
from gapfarm.sweep_spec import SweepSpec, as_toml
from gapfarm.wording import storable

FORMAT = 1
SUFFIX = ".zip"
MAX_BYTES = 16 * 2**30
"""Of all members together, unpacked."""
MAX_MEMBER_BYTES = 900 * 2**20
"""SQLite holds no larger value."""

_ABOUT, _SWEEP_FILE, _RESULTS = "archive.json", "sweep.toml", "results.csv"
_LONGEST_LINE = 16 * 2**20
_MOST_WORK = 1e15
_PERSONAL = ("submitter", "source")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    OverflowError,
)
_DAMAGED = "is damaged, or not from gapfarm's `archive`; ask for it again"
_TOO_LARGE = (
    f"an archive may unpack to {limits.MAX_OWN_PACKING} times its size and "
    f"{MAX_BYTES // 2**30} GiB at most, and each of its parts to {MAX_MEMBER_BYTES // 2**20} MiB; "
    "hand over the sweep as several smaller ones"
)


class About(Form):
    format: int
    schema_revision: str
    protocol: int
    gapfarm: str
    """The version and commit that wrote it."""
    written_at: datetime
    sha256: dict[str, str]
    """Of each member but the blobs, which are named by theirs."""


def default_path(name: str) -> Path:
    """In the working folder, whatever signs the name has."""
    return Path(re.sub(r"[^\w-]+", "-", name) + SUFFIX)


def write_archive(connection: Connection, name: str, path: Path) -> None:
    if path.suffix.lower() != SUFFIX:
        raise InputError(f"an archive is a zip file, so call it {path.stem}{SUFFIX}")
    check_output(path)
    sweep = find_sweep(connection, name)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as file:
        hashes: dict[str, str] = {}
        blobs: set[str] = set()

        def add(member: str, text: str) -> None:
            hashes[member] = hashlib.sha256(data := text.encode()).hexdigest()
            file.writestr(member, data)

        def as_blob(data: bytes) -> str:
            if (digest := hashlib.sha256(data).hexdigest()) not in blobs:
                blobs.add(digest)
                file.writestr(f"blobs/{digest}", data, zipfile.ZIP_STORED)  # compressed already
            return digest

        add(_SWEEP_FILE, as_toml(SweepSpec.model_validate(sweep.spec).model_dump(mode="json")))
        for model, source in sweep.spec.get("code", {}).items():
            add(_model_file(model), source)
        results, text = queries.results(connection, name), io.StringIO()
        write_csv(text, results.columns, results.flat())
        add(_RESULTS, text.getvalue())
        for table in TABLES:
            rows = sweep_rows(connection, sweep.id, table)
            if table is tables.sweeps:
                rows = (row | dict.fromkeys(_PERSONAL) for row in rows)
            add(_member(table), "".join(f"{json.dumps(row, default=as_blob)}\n" for row in rows))
        about = About(
            format=FORMAT,
            schema_revision=REVISION,
            protocol=PROTOCOL,
            gapfarm=version(),
            written_at=datetime.now(timezone.utc).replace(microsecond=0),
            sha256=hashes,
        )
        file.writestr(_ABOUT, about.model_dump_json(indent=2))
        _check_size(file, MAX_BYTES)


@contextmanager
def open_archive(path: Path) -> Iterator["Archive"]:
    """Whatever goes wrong with its content within the block is told as the file's fault."""
    with at(path):
        try:
            with zipfile.ZipFile(path) as file:
                yield Archive(file, path.stat().st_size)
        except OSError as error:
            raise InputError(error.strerror or _DAMAGED) from None
        except (*_DAMAGE, exc.IntegrityError, exc.DataError):
            raise InputError(_DAMAGED) from None


class Archive:
    def __init__(self, file: zipfile.ZipFile, size: int) -> None:
        self._room = min(limits.room_to_unpack(size, limits.MAX_OWN_PACKING), MAX_BYTES)
        self._largest_blob = limits.room_to_unpack(size, packing=1)  # They are stored as they are.
        _check_size(file, self._room)
        self._file = file
        with file.open(_ABOUT) as member:
            about = json.loads(member.read(_LONGEST_LINE))
        if (
            about["format"] > FORMAT
            or about["schema_revision"] > REVISION
            or about["protocol"] > PROTOCOL
        ):
            writer = storable(str(about.get("gapfarm", "")))[:60]
            raise InputError(f"was written by a later gapfarm ({writer}); upgrade this one")
        self.about = About.model_validate(about)
        for name, digest in self.about.sha256.items():
            self._checked(name, digest)
        [self.sweep] = self.rows(tables.sweeps)
        self.spec = SweepSpec.model_validate(self.sweep["spec"])
        # Whoever reads these files before accepting the code must have read what will run.
        for model, source in self.spec.code.items():
            self._checked(_model_file(model), hashlib.sha256(source.encode()).hexdigest())
            self.spec.entry(model)
        races_of(tables.SweepRow(**self.sweep))  # Otherwise damage would show only in `status`.

    def rows(self, table: Table) -> Iterator[Row]:
        """Each with every column: one that is newer than the archive takes its default."""
        if _member(table) not in self.about.sha256:
            return  # the table is newer than the archive
        blobs = [column.name for column in table.c if isinstance(column.type, LargeBinary)]
        with self._file.open(_member(table)) as member:
            while line := member.readline(_LONGEST_LINE):
                row = dict(_row_form(table).model_validate_json(line))
                row |= {name: storable(cell) for name, cell in row.items() if isinstance(cell, str)}
                yield row | {name: self._blob(row[name]) for name in blobs}

    def check(self) -> None:
        """Read all of it. A series that is not what its digest says would mislead other sweeps."""
        room = self._room
        for table in TABLES:
            for row in self.rows(table):
                # The archive holds a blob once, and the database for each row that names it.
                room -= sum(len(cell) for cell in row.values() if isinstance(cell, bytes))
                if room < 0:
                    raise InputError(_TOO_LARGE)
                if table is tables.series and not _is_as_stated(row):
                    raise InputError(_DAMAGED)
                if table is tables.jobs and not 0 <= row["work"] <= _MOST_WORK:
                    raise InputError(_DAMAGED)  # No time left could be shown for it.
                if table is tables.jobs and not self._has_only_stated_code(row):
                    raise InputError(_DAMAGED)

    def _has_only_stated_code(self, row: Row) -> bool:
        """Consent is asked for the sweep's files, so no job may hold other code or hide any."""
        if (source := dict(row["spec"]).get("source")) is None:
            return True
        job = parse_job(row["spec"])
        is_labelled = (row["key"], row["requirement"]) == (job.key, job.requirement)
        return is_labelled and source == self.spec.code.get(row["spec"]["model"])

    def stations(self) -> tuple[dict[str, Record], dict[str, dict[str, Series]]]:
        """By the station's name: its record, and the series that the sweep made of it."""
        stored = {row["digest"]: row["data"] for row in self.rows(tables.series)}
        records: dict[str, Record] = {}
        parts: dict[str, dict[str, Series]] = {}
        for row in self.rows(tables.sweep_stations):
            if row["part"] == RECORD:
                records[row["name"]] = Record.from_bytes(stored[row["series"]])
            else:
                series = Series.from_bytes(stored[row["series"]])
                parts.setdefault(row["name"], {})[row["part"]] = series
        return records, parts

    def _blob(self, digest: str) -> bytes:
        if self._file.getinfo(name := f"blobs/{digest}").file_size > self._largest_blob:
            raise InputError(_TOO_LARGE)
        data = self._checked(name, digest)
        if limits.room_left(data, self._room) < 0:  # Arrays are unpacked whole when they are used.
            raise InputError(_TOO_LARGE)
        return data

    def _checked(self, name: str, digest: str) -> bytes:
        with self._file.open(name) as member:
            data = member.read(MAX_MEMBER_BYTES)
        if hashlib.sha256(data).hexdigest() != digest:
            raise InputError(_DAMAGED)
        return data


def _member(table: Table) -> str:
    return f"tables/{table.name}.jsonl"


def _model_file(model: str) -> str:
    return f"models/{model}.py"


def _check_size(file: zipfile.ZipFile, room: int) -> None:
    largest = max((member.file_size for member in file.infolist()), default=0)
    if limits.zip_size(file) > room or largest > MAX_MEMBER_BYTES:
        raise InputError(_TOO_LARGE)


def _is_as_stated(row: Row) -> bool:
    """A record is named by its bytes, and a series by its content. Its length sizes jobs."""
    if hashlib.sha256(row["data"]).hexdigest() == row["digest"]:
        return True
    series = Series.from_bytes(row["data"])
    return (series.digest, len(series)) == (row["digest"], row["rows"])


@cache
def _row_form(table: Table) -> type[BaseModel]:
    """SQLite would store a value of any type in any column, so the types are checked here."""
    fields: dict[str, Any] = {}
    for column in table.c:
        kind: Any = getattr(column.type, "impl_instance", column.type)
        kind = dict | list if isinstance(kind, JSON) else kind.python_type
        kind = str if kind is bytes else kind
        default = getattr(column.default, "arg", None if column.nullable else ...)
        fields[column.name] = (kind | None if column.nullable else kind, default)
    config = ConfigDict(strict=True, extra="forbid", protected_namespaces=())
    return create_model(table.name, __config__=config, **fields)
