import os
import re
from pathlib import Path

import psycopg
import pytest
import redis

from gapfarm.settings import Settings
from gapfarm.store.broker import check_broker
from gapfarm.store.database import Database
from tests.deploy.host import running_host
from tests.servers import require


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_host(tmp_path_factory.mktemp("host")) as host:
        Database.open(Settings(database_url=host.database_url))
        yield host


def sql(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_the_printed_urls_reach_the_farm(host):
    check_broker(Settings(database_url=host.database_url, broker_url=host.broker_url))
    Database.open(Settings(database_url=host.reader_url))
    assert sql(host.reader_url, "SELECT count(*) FROM results") == [(0,)]


def test_nobody_gets_in_without_the_password(host):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(re.sub("//.*@", "//", host.broker_url)).ping()
    with pytest.raises(psycopg.OperationalError, match="no password supplied"):
        sql(re.sub(r":\w+@", "@", host.database_url), "SELECT 1")


def test_neither_role_has_powers_over_the_server(host):
    powers = "rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication OR rolbypassrls"
    query = f"SELECT rolname, {powers} FROM pg_roles WHERE rolname LIKE 'gapfarm%' ORDER BY 1"
    assert sql(host.postgres.url, query) == [("gapfarm", False), ("gapfarm_reader", False)]


def test_the_reader_sees_views_that_come_later(host):
    sql(host.database_url, "CREATE VIEW added_by_a_migration AS SELECT 7")
    assert sql(host.reader_url, "SELECT * FROM added_by_a_migration") == [(7,)]


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM jobs",
        "UPDATE farm SET protocol = 0",
        "DROP VIEW results",
        "CREATE TABLE mine (n int)",
        "CREATE TEMPORARY TABLE mine (n int)",
    ],
)
def test_the_reader_changes_nothing_even_outside_read_only_mode(host, change):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sql(host.reader_url, "SET default_transaction_read_only = off", change)


def test_running_the_roles_again_changes_passwords_and_keeps_data(host):
    old, new = host.env["FARM_READER_PASSWORD"], "another-long-password"
    assert host.create_roles(FARM_READER_PASSWORD=new).returncode == 0
    assert sql(host.reader_url.replace(old, new), "SELECT count(*) FROM farm") == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        sql(host.reader_url, "SELECT 1")
    assert host.create_roles().returncode == 0


def test_an_empty_password_is_refused(host):
    roles = host.create_roles(FARM_DATABASE_PASSWORD="")
    assert roles.returncode != 0
    assert "set FARM_DATABASE_PASSWORD" in roles.stderr
    broker = host.run(*host.redis.command(), FARM_BROKER_PASSWORD="")
    assert "run gapfarm credentials first" in broker.stderr


def test_no_password_is_in_a_log_or_a_process_list(host):
    seen = host.postgres.log.read_text() + host.redis.log.read_text()
    seen += Path(f"/proc/{host.redis.process.pid}/cmdline").read_text()
    assert "CREATE TABLE" in seen, "every statement is being logged"
    assert not [name for name, value in host.env.items() if "PASSWORD" in name and value in seen]


def test_queued_messages_survive_a_crash_of_redis(host):
    with redis.Redis.from_url(host.broker_url) as client:
        client.lpush("queue", "job")
    host.redis.kill()
    host.redis.start()
    with redis.Redis.from_url(host.broker_url) as client:
        assert client.rpop("queue") == b"job"


@pytest.mark.parametrize(
    ("service", "password"),
    [("postgres", "FARM_DATABASE_PASSWORD"), ("redis", "FARM_BROKER_PASSWORD")],
)
def test_a_server_is_healthy_only_if_it_takes_the_password(host, service, password):
    assert host.is_healthy(service)
    assert not host.is_healthy(service, **{password: "wrong"})


def test_the_planner_is_healthy_only_while_it_takes_steps(host, tmp_path):
    alive, home = tmp_path / "serve.alive", str(tmp_path)
    assert not host.is_healthy("serve", GAPFARM_HOME=home)
    alive.touch()
    assert host.is_healthy("serve", GAPFARM_HOME=home)
    os.utime(alive, (0, alive.stat().st_mtime - 180))
    assert not host.is_healthy("serve", GAPFARM_HOME=home)


def test_a_backup_restores_on_a_new_host_that_a_board_has_already_opened(host, tmp_path):
    sql(host.database_url, "INSERT INTO hardware_classes (name, facts) VALUES ('orin', '{}')")
    dump = tmp_path / "farm.dump"
    host.run(require("pg_dump"), "-Fc", "-f", dump, host.database_url).check_returncode()
    with running_host(tmp_path) as new:
        Database.open(Settings(database_url=new.database_url))
        restore = [require("pg_restore"), "--clean", "--if-exists", "--single-transaction"]
        assert new.run(*restore, "-d", new.database_url, dump).stderr == ""
        Database.open(Settings(database_url=new.database_url))
        assert sql(new.reader_url, "SELECT name FROM hardware_classes") == [("orin",)]
