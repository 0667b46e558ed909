"""A farm's host without Docker: real servers, set up by the files that compose.yaml mounts."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from gapfarm_orchestrator.api.credentials import CERTIFICATE, make_credentials
from tests.servers import LOOPBACK, Postgres, Redis, free_port, require

REPOSITORY = Path(__file__).parents[2]
FILES = REPOSITORY / "deploy" / "host"


def services(file):
    """As written in a Compose file. The base loader reads past Compose's own tags."""
    return yaml.load(file.read_text(), yaml.BaseLoader)["services"]


class DeployedRedis(Redis):
    def command(self):
        place = ["--bind", LOOPBACK, "--port", str(self.port)]
        return ["sh", FILES / "redis.sh", *place, *self.options]

    def start(self):
        with mock.patch.dict(os.environ, FARM_BROKER_PASSWORD=self.password):
            super().start()


@dataclass
class Host:
    postgres: Postgres
    redis: Redis
    env: dict
    database_url: str
    reader_url: str
    broker_url: str

    def run(self, *command, **changes):
        env = os.environ | self.env | changes
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def create_roles(self, **changes):
        psql = [require("psql"), "--no-psqlrc", "-f", FILES / "roles.sql", self.postgres.url]
        return self.run(*psql, **changes)

    def is_healthy(self, service, **changes):
        check = services(REPOSITORY / "compose.yaml")[service]["healthcheck"]["test"]
        check = check.replace("$$", "$").replace("-p 5432", f"-p {self.postgres.port}")
        check = check.replace("-p 6379", f"-p {self.redis.port}")
        return self.run("sh", "-c", check, **changes).returncode == 0


@contextmanager
def running_host(folder, *, tls=False):
    postgres, redis = Postgres("log_statement=all"), DeployedRedis()
    broker_port = free_port() if tls else redis.port
    if tls:
        _lay_tls_over(postgres, redis, broker_port, folder)
    make_credentials(folder)
    with (folder / ".env").open("a") as file:
        file.write(f"FARM_DATABASE_PORT={postgres.port}\nFARM_BROKER_PORT={broker_port}\n")
    access = make_credentials(folder, tls=tls)
    env = dict(line.split("=") for line in (folder / ".env").read_text().splitlines()[1:])
    redis.password = env["FARM_BROKER_PASSWORD"]
    urls = [access.database_url, access.reader_url, access.broker_url]
    urls = [url.replace(CERTIFICATE, str(folder / "tls/farm.crt")) for url in urls]
    with postgres, redis:
        host = Host(postgres, redis, env, *urls)
        host.create_roles().check_returncode()
        yield host


def make_certificate(folder):
    require("openssl")
    command = [FILES / "certificate.sh", LOOPBACK]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return folder / "tls/farm.crt"


def _lay_tls_over(postgres, redis, port, folder):
    """Give the servers the arguments of tls.yaml, with its mounts in PostgreSQL's own folder."""
    for file in [*make_certificate(folder).parent.iterdir(), FILES / "pg_hba.conf"]:
        shutil.chown(shutil.copy(file, postgres.folder), postgres.folder.owner())
    here = f"{postgres.folder}/"
    commands = {
        name: [word.replace("/tls/", here).replace("/deploy/", here) for word in spec["command"]]
        for name, spec in services(FILES / "tls.yaml").items()
    }
    postgres.options = [word.removeprefix("--") for word in commands["postgres"]]
    redis.options = [str(port) if word == "6380" else word for word in commands["redis"]]
