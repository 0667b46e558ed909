"""The fault tests prove nothing unless these faults are real."""

import socket

import psycopg
import pytest

from tests.servers import LOOPBACK, Postgres, Redis, Relay, require


def answers(link):
    link.sendall(b"PING\r\n")
    link.settimeout(0.5)
    try:
        assert link.recv(64), "the connection was closed, which a client would notice"
    except TimeoutError:
        return False
    return True


def test_a_cut_silences_connections_for_good_and_closes_none():
    with Redis() as server, Relay(server) as relay:
        address = (LOOPBACK, relay.port)
        with socket.create_connection(address) as before:
            assert answers(before)
            relay.cut()
            with socket.create_connection(address) as during:
                assert not answers(during)
            relay.mend()
            server.kill()
            server.start()
            assert not answers(before)
        with socket.create_connection(address) as after:
            assert answers(after)


def test_postgres_returns_from_a_crash_at_the_same_url_with_its_rows():
    with Postgres() as server, Relay(server) as relay:
        url = relay.via(server.new_database())
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
        server.kill()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(url)
        server.start()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT n FROM kept").fetchall() == [(7,)]
        assert "automatic recovery" in server.log.read_text()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_server_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
        require("no-such-server")
    assert raised.type is outcome.Exception
