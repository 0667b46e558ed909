import re
import subprocess

import pytest

from gapfarm.errors import FarmError
from gapfarm.settings import Settings
from gapfarm.store.broker import check_broker
from gapfarm.store.database import Database
from tests.deploy.host import make_certificate, running_host

CONNECT = {"database_url": Database.open, "broker_url": check_broker}
either_server = pytest.mark.parametrize("setting", CONNECT)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_host(tmp_path_factory.mktemp("host"), tls=True) as host:
        yield host


def connect(host, setting, url):
    urls = {name: getattr(host, name) for name in CONNECT}
    return CONNECT[setting](Settings(**urls | {setting: url}))


def test_the_printed_urls_work_and_are_encrypted(host):
    connect(host, "broker_url", host.broker_url)
    with connect(host, "database_url", host.database_url).read() as connection:
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        assert connection.exec_driver_sql(query).scalar_one()


@either_server
def test_another_certificate_is_refused(host, setting, tmp_path):
    url = re.sub(r"[^=]*farm\.crt", str(make_certificate(tmp_path)), getattr(host, setting))
    with pytest.raises(FarmError, match="certificate verify failed"):
        connect(host, setting, url)


@either_server
def test_a_certificate_for_another_address_is_refused(host, setting):
    with pytest.raises(FarmError, match=r"(?i)does not match|mismatch"):
        connect(host, setting, getattr(host, setting).replace("127.0.0.1", "localhost"))


@either_server
def test_a_plain_connection_is_refused(host, setting):
    plain = getattr(host, setting).replace("verify-full", "disable")
    plain = re.sub(r"rediss(.*)\?.*", r"redis\1", plain)
    with pytest.raises(FarmError, match=r"no encryption|reset by peer|closed by server"):
        connect(host, setting, plain)


def test_the_health_checks_still_pass(host):
    assert host.is_healthy("postgres")
    assert host.is_healthy("redis")


def test_a_key_is_never_replaced(tmp_path):
    key = make_certificate(tmp_path).with_suffix(".key")
    first = key.read_bytes()
    with pytest.raises(subprocess.CalledProcessError):
        make_certificate(tmp_path)
    assert key.read_bytes() == first
