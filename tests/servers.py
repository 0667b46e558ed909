"""Real, private Redis and PostgreSQL servers on loopback, and a link to them that can go silent.

with Postgres() as postgres, Relay(postgres) as relay:
    url = relay.via(postgres.new_database())
    relay.cut()
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis

from gapfarm.settings import Settings
from gapfarm.store.database import Database

LOOPBACK = "127.0.0.1"
PATIENCE_S = 60


def require(program):
    """The path of `program`. Without it the test is skipped, except in CI, where it must run."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = os.pathsep.join([*map(str, debian), os.environ["PATH"]])
    if path := shutil.which(program, path=folders):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed, and CI must run the tests that need it")
    pytest.skip(f"{program} is not installed")


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """Runs inside a `with` block. Its port and data survive `stop` or `kill`, then `start`."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL
    user = None

    def __init__(self, program, options):
        self.program = require(program)
        self.options = options
        self.password = secrets.token_hex(16)
        self.port = free_port()
        # Not under pytest's tmp_path, which the postgres user cannot enter.
        self._temporary = tempfile.TemporaryDirectory(prefix=f"gapfarm-{program}-")
        self.folder = Path(self._temporary.name)
        self.log = self.folder / "server.log"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._end(self.kill_signal)
        self._temporary.cleanup()

    def start(self):
        """Returns once the server answers."""
        if self.process:
            return
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user
            )
        deadline = time.monotonic() + PATIENCE_S
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self._end(self.kill_signal)
                raise RuntimeError(f"{self.program} did not start:\n{self.log.read_text()}")
            time.sleep(0.02)

    def stop(self):
        """An orderly shutdown, which does not wait for clients."""
        self._end(self.stop_signal)

    def kill(self):
        """A crash."""
        self._end(self.kill_signal)

    def _end(self, how):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE_S)
            self.process = None


class Redis(Server):
    """Forgets everything on a restart. `options` are more lines for its configuration."""

    def __init__(self, *options):
        super().__init__("redis-server", options)
        self.url = f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def command(self):
        own = [f"bind {LOOPBACK}", f"port {self.port}", f"requirepass {self.password}", 'save ""']
        config = self.folder / "redis.conf"
        config.write_text("\n".join([*own, *self.options]))
        return [self.program, config]

    def answers(self):
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port), 1) as link:
            link.sendall(f"AUTH {self.password}\r\n".encode())
            return link.recv(64).startswith(b"+OK")
        return False

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class Postgres(Server):
    """`url` logs in as the superuser. `options` are more settings, as `name=value`."""

    stop_signal = signal.SIGINT
    # SIGKILL would orphan the backends. This ends them too, and recovery follows as after a crash.
    kill_signal = signal.SIGQUIT

    def __init__(self, *options):
        super().__init__("postgres", options)
        self.url = self._url("postgres")
        self.data = self.folder / "data"
        if os.geteuid() == 0:
            self.user = "postgres"
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(self.password)
        initdb = [require("initdb"), self.data, "--username=postgres", "--pwfile=password"]
        initdb += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            initdb, cwd=self.folder, user=self.user, stdout=subprocess.DEVNULL, check=True
        )

    def command(self):
        own = [f"listen_addresses={LOOPBACK}", f"port={self.port}", "unix_socket_directories="]
        own += ["fsync=off", "full_page_writes=off", "shared_buffers=32MB"]
        return [self.program, "-D", self.data, *(f"--{each}" for each in [*own, *self.options])]

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True
        return False

    def new_database(self, copy_of="template1"):
        """The URL of a new database, which by default is empty."""
        name = f"farm_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of}")
        return self._url(name)

    def new_farm(self):
        """The URL of an empty farm. To copy one costs a fifth as much as to migrate it."""
        return self.new_database(copy_of=self._empty_farm)

    @cached_property
    def _empty_farm(self):
        url = self.new_database()
        return Database.open(Settings(database_url=url)).url.database

    def _url(self, database):
        return f"postgresql://postgres:{self.password}@{LOOPBACK}:{self.port}/{database}"


class SharedPostgres(Postgres):
    """One server for many tests, each with a database of its own. So none may stop it."""

    def __init__(self):
        super().__init__(
            "autovacuum=off"
        )  # It would go on visiting every finished test's database.

    def stop(self):
        pytest.fail("other tests use this server: take the fixture `own_postgres` too")

    kill = stop


class Relay:
    """Forwards TCP to a server, and can lose everything without a word, as dead Wi-Fi does.

    The kernel still acknowledges what is swallowed, so TCP keepalives and `tcp_user_timeout` do
    not notice a cut: only a client's own timeout does.
    """

    def __init__(self, server):
        self._target = (LOOPBACK, server.port)
        self._listener = socket.create_server((LOOPBACK, 0))
        self._sockets = [self._listener]
        self._silent = threading.Event()
        self.port = self._listener.getsockname()[1]
        self.url = self.via(server.url)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def via(self, url):
        """`url`, pointed at the relay."""
        return url.replace(f"{LOOPBACK}:{urlsplit(url).port}", f"{LOOPBACK}:{self.port}")

    def cut(self):
        """Silence every open connection for good, and those that open before `mend`."""
        self._silent.set()

    def mend(self):
        # Connections keep the event that they were opened under, so the cut ones stay silent.
        if self._silent.is_set():
            self._silent = threading.Event()

    def close(self):
        for each in list(self._sockets):
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._connect(self._listener.accept()[0], self._silent)

    def _connect(self, client, silent):
        self._sockets.append(client)
        if silent.is_set():
            return
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
            return
        self._sockets.append(server)
        for source, sink in [(client, server), (server, client)]:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=(source, sink, silent), daemon=True).start()

    @staticmethod
    def _pump(source, sink, silent):
        with suppress(OSError):
            while chunk := source.recv(65536):
                if not silent.is_set():
                    sink.sendall(chunk)
        if not silent.is_set():
            _hang_up(sink)
            source.close()


def _hang_up(link):
    """Unlike `close`, this wakes a thread that is blocked on the socket."""
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
