"""A farm's passwords, kept in the `.env` file that Docker Compose reads, and the URLs they make."""

import io
import os
import re
import secrets
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from dotenv import dotenv_values, set_key

from gapfarm.errors import InputError
from gapfarm.files import PathLike, replacing

Address = IPv4Address | IPv6Address

HOST_FILE = ".env"
JOIN_FILE = "farm.env"
CERTIFICATE = "/etc/gapfarm/farm.crt"
UI_PORT = 8750

_PASSWORDS = (
    "FARM_ADMIN_PASSWORD",
    "FARM_DATABASE_PASSWORD",
    "FARM_READER_PASSWORD",
    "FARM_BROKER_PASSWORD",
)
_TOKENS = ("FARM_UI_TOKEN", "FARM_UI_READ_TOKEN")
_DEFAULTS = {
    "FARM_ADDRESS": "127.0.0.1",
    "FARM_DATABASE_PORT": "5432",
    "FARM_BROKER_PORT": "6379",
    "FARM_UI_PORT": str(UI_PORT),
}
_TLS_OVERLAY = "deploy/host/tls.yaml"
_HEADER = "# Keep this private, and back it up: the database holds these passwords too.\n"

# Compose, the shell, redis.conf and a URL each give other characters a meaning of their own.
PLAIN_PASSWORD = re.compile(r"[A-Za-z0-9._-]{16,}")


@dataclass(frozen=True, repr=False)
class Access:
    """How to reach a farm."""

    address: Address
    database_url: str
    reader_url: str
    broker_url: str
    ui_url: str
    ui_read_only_url: str
    """With `ui_url`, the live page's address, token included."""

    def __repr__(self) -> str:
        """Without the URLs, or a notebook would keep their passwords."""
        return f"<Access to the farm at {self.address}>"

    @property
    def join_settings(self) -> str:
        """All that a laptop or a board needs, in a form that shells, systemd and Compose read."""
        return (
            f"GAPFARM_DATABASE_URL='{self.database_url}'\nGAPFARM_BROKER_URL='{self.broker_url}'\n"
        )


def make_credentials(
    folder: PathLike = ".", address: str | None = None, *, tls: bool = False
) -> Access:
    """Writes a host's `.env` and `farm.env` in `folder`, and returns their `database_url`,
    `reader_url` and `broker_url`, and the live page's `ui_url` and `ui_read_only_url`. `address` is
    the host's IP address, by default loopback; `tls` [requires TLS](docs/farm.md#tls).
    """
    folder = Path(folder).expanduser()
    path = Path(folder, HOST_FILE)
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else _first_text()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    values = _values(text)
    # No server stores a token, so one that is deleted from the file is simply replaced.
    changes = {name: secrets.token_hex(24) for name in _TOKENS if name not in values}
    if address is not None:
        changes["FARM_ADDRESS"] = str(_address(address))
    if tls and not _uses_tls(values):
        files = values.get("COMPOSE_FILE", "compose.yaml")
        changes["COMPOSE_FILE"] = files + os.pathsep + _TLS_OVERLAY
    access = _access(_checked(values | changes, path))
    _write_private(path, text, changes)
    _write_private(Path(folder, JOIN_FILE), access.join_settings, {})
    return access


def _first_text() -> str:
    values = _DEFAULTS | {name: secrets.token_hex(24) for name in _PASSWORDS}
    return _HEADER + "".join(f"{name}={value}\n" for name, value in values.items())


def _values(text: str) -> dict[str, str]:
    stated = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return _DEFAULTS | {name: value for name, value in stated.items() if value}


def _checked(values: dict[str, str], path: Path) -> dict[str, str]:
    for name in (*_PASSWORDS, *_TOKENS):
        if name not in values:
            raise InputError(
                f"{path} has no {name}. Restore the file from your backup or, if no farm has "
                "been started from it, move it away and run this again."
            )
        if not PLAIN_PASSWORD.fullmatch(values[name]):
            raise InputError(f"{path}: {name} must be 16 or more letters, digits, . _ or -")
    for name in ("FARM_DATABASE_PORT", "FARM_BROKER_PORT", "FARM_UI_PORT"):
        if not (values[name].isdecimal() and 0 < int(values[name]) < 2**16):
            raise InputError(f"{path}: {name} must be a port number")
    return values


def _address(text: str) -> Address:
    try:
        address = ip_address(text.strip())
    except ValueError:
        raise InputError(
            f'"{text}" is not an IP address. Give this host\'s address on the LAN, such as '
            "192.168.1.10; `hostname -I` lists them."
        ) from None
    if address.is_unspecified:
        raise InputError(
            f"{address} would open the farm on every network, and no board could join by it. "
            "Give this host's address on the LAN; `hostname -I` lists them."
        )
    return address


def _uses_tls(values: dict[str, str]) -> bool:
    return _TLS_OVERLAY in values.get("COMPOSE_FILE", "")


def _access(values: dict[str, str]) -> Access:
    address = _address(values["FARM_ADDRESS"])
    host, ui_port, tls = _in_url(address), int(values["FARM_UI_PORT"]), _uses_tls(values)
    database = f"{host}:{values['FARM_DATABASE_PORT']}/gapfarm"
    broker = f"{host}:{values['FARM_BROKER_PORT']}/0"
    scheme = "redis"
    if tls:
        database += f"?sslmode=verify-full&sslrootcert={CERTIFICATE}"
        broker += f"?ssl_cert_reqs=required&ssl_ca_certs={CERTIFICATE}"
        scheme = "rediss"
    return Access(
        address,
        database_url=f"postgresql://gapfarm:{values['FARM_DATABASE_PASSWORD']}@{database}",
        reader_url=f"postgresql://gapfarm_reader:{values['FARM_READER_PASSWORD']}@{database}",
        broker_url=f"{scheme}://:{values['FARM_BROKER_PASSWORD']}@{broker}",
        ui_url=page_url(address, ui_port, values["FARM_UI_TOKEN"], tls=tls),
        ui_read_only_url=page_url(address, ui_port, values["FARM_UI_READ_TOKEN"], tls=tls),
    )


def page_url(address: Address, port: int, token: str, *, tls: bool) -> str:
    return f"{'https' if tls else 'http'}://{_in_url(address)}:{port}/?token={token}"


def _in_url(address: Address) -> str:
    return f"[{address}]" if address.version == 6 else str(address)


def _write_private(path: Path, text: str, changes: dict[str, str]) -> None:
    """The file is private from its first byte, and whatever else the user keeps there stays."""
    with replacing(path.resolve(), private=True) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
        for name, value in changes.items():
            set_key(draft, name, value, quote_mode="never")
