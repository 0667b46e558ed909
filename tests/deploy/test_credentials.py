import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gapfarm.errors import InputError
from gapfarm_orchestrator.api.credentials import make_credentials
from gapfarm_orchestrator.cli.app import app


def passwords(folder):
    return re.findall(r"PASSWORD=(\w+)", (folder / ".env").read_text())


def test_every_password_is_long_and_differs_within_and_between_farms(tmp_path_factory):
    drawn = []
    for _ in range(2):
        make_credentials(folder := tmp_path_factory.mktemp("host"))
        drawn += passwords(folder)
    assert len(set(drawn)) == 8
    assert min(map(len, drawn)) >= 32


def test_the_files_are_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        make_credentials(tmp_path)
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {".env": 0o600, "farm.env": 0o600}


def test_git_ignores_every_secret():
    secrets = [".env", "farm.env", "tls/farm.key"]
    ignored = subprocess.run(
        ["git", "check-ignore", *secrets], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert ignored.stdout.decode().split() == secrets


def test_a_rerun_keeps_passwords_address_tls_and_the_users_own_lines(tmp_path):
    assert make_credentials(tmp_path).address.is_loopback
    first = passwords(tmp_path)
    with (tmp_path / ".env").open("a") as file:
        file.write("COMPOSE_PROFILES=cpu  # mine")
    moved = make_credentials(tmp_path, "192.168.1.10", tls=True)

    assert make_credentials(tmp_path) == make_credentials(tmp_path, tls=True) == moved
    assert moved.broker_url.startswith(f"rediss://:{first[3]}@192.168.1.10:6379/0?")
    assert passwords(tmp_path) == first
    text = (tmp_path / ".env").read_text()
    assert "\nCOMPOSE_PROFILES=cpu  # mine\n" in text
    assert (text.count("FARM_ADDRESS"), text.count("tls.yaml")) == (1, 1)


def test_a_file_edited_on_windows_gives_the_same_farm(tmp_path):
    make_credentials(tmp_path)
    path = tmp_path / ".env"
    text = path.read_text().replace("FARM_DATABASE_PORT=5432", "FARM_DATABASE_PORT=15432")
    path.write_text(text)
    clean = make_credentials(tmp_path)
    typed = re.sub(r"(?m)^(\w+)=(.*)$", r'export \1 = "\2"  # noted', text)
    path.write_text(typed, encoding="utf-8-sig", newline="\r\n")
    assert make_credentials(tmp_path) == clean
    assert ":15432/" in clean.database_url


@pytest.mark.parametrize(
    ("pattern", "typed", "cause"),
    [
        ("FARM_BROKER_PASSWORD=.*", "", "has no FARM_BROKER_PASSWORD"),
        ("(FARM_READER_PASSWORD=).*", r"\1", "has no FARM_READER_PASSWORD"),
        ("(FARM_ADMIN_PASSWORD=).*", r"\1postgres", "16 or more"),
        ("(FARM_DATABASE_PASSWORD=.*)", r"\1@$x", "16 or more"),
        ("(FARM_BROKER_PORT=).*", r"\1redis", "port number"),
    ],
)
def test_a_damaged_file_is_refused_and_left_alone(tmp_path, pattern, typed, cause):
    make_credentials(tmp_path)
    path = tmp_path / ".env"
    path.write_text(damaged := re.sub(pattern, typed, path.read_text()))
    with pytest.raises(InputError, match=cause):
        make_credentials(tmp_path, "192.168.1.10")
    assert path.read_text() == damaged


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "farm.local", "192.168.1.10/24", ""])
def test_an_address_that_no_board_could_join_by_is_refused(tmp_path, address):
    with pytest.raises(InputError, match="address on the LAN"):
        make_credentials(tmp_path, address)
    assert not list(tmp_path.iterdir())


def test_what_is_printed_can_be_pasted_into_a_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, ["credentials", "--address", "fd00::1", "--tls"]).stdout
    access = make_credentials(tmp_path)
    script = printed + '\necho "$GAPFARM_DATABASE_URL" "$GAPFARM_BROKER_URL"'
    urls = subprocess.check_output(["sh", "-e"], input=script, text=True).split()
    assert urls == [access.database_url, access.broker_url]
    assert "@[fd00::1]:5432/" in access.database_url
    assert access.reader_url in printed
    assert passwords(tmp_path)[0] not in printed, "nobody needs the superuser's password to join"
