"""What can be checked of the Compose files, units and scripts with no Docker engine or board."""

import json
import os
import re
import shutil
import subprocess

import pytest

from gapfarm_orchestrator.api.credentials import make_credentials
from tests.deploy.host import REPOSITORY
from tests.servers import require

DEPLOY = REPOSITORY / "deploy"


@pytest.fixture(scope="module")
def compose():
    """The `docker compose` plug-in, or else the same program on its own."""
    if shutil.which("docker"):
        plugin = subprocess.run(["docker", "compose", "version"], capture_output=True)
        if plugin.returncode == 0:
            return ["docker", "compose"]
    return [require("docker-compose")]


@pytest.fixture
def checkout(tmp_path):
    shutil.copy(REPOSITORY / "compose.yaml", tmp_path)
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    return tmp_path


def services(compose, folder, **settings):
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | settings
    command = [*compose, "config", "--format", "json"]
    config = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if config.returncode:
        raise ValueError(config.stderr)
    return json.loads(config.stdout)["services"]


def published(config):
    ports = [port for service in config.values() for port in service.get("ports", [])]
    return {(port["host_ip"], int(port["published"]), port["target"]) for port in ports}


def test_compose_has_no_default_password(compose, checkout):
    with pytest.raises(ValueError, match="run gapfarm credentials first"):
        services(compose, checkout)


@pytest.mark.parametrize(
    ("address", "tls", "bound", "redis_port"),
    [
        (None, False, "127.0.0.1", 6379),
        ("192.168.1.10", False, "192.168.1.10", 6379),
        ("fd00::1", True, "fd00::1", 6380),
    ],
)
def test_ports_open_only_where_the_user_said(compose, checkout, address, tls, bound, redis_port):
    make_credentials(checkout, address, tls=tls)
    config = services(compose, checkout)
    assert set(config) == {"postgres", "redis", "serve", "ui"}
    assert published(config) == {
        (bound, 5432, 5432),
        (bound, 6379, redis_port),
        (bound, 8750, 8750),
    }


def test_passwords_travel_only_in_the_environment(compose, checkout):
    access = make_credentials(checkout, tls=True)
    config = services(compose, checkout, COMPOSE_PROFILES="cpu")
    admin, owner, reader, broker = re.findall(r"PASSWORD=(\w+)", (checkout / ".env").read_text())
    given = {name: str(service.pop("environment")) for name, service in config.items()}
    assert not [secret for secret in (admin, owner, reader, broker) if secret in str(config)]
    for url in (access.ui_url, access.ui_read_only_url):
        token = url.removeprefix("https://127.0.0.1:8750/?token=")
        assert [name for name in given if token in given[name]] == ["ui"]
    for name in ("serve", "ui", "worker"):
        assert [secret in given[name] for secret in (owner, broker, admin)] == [True, True, False]


def test_the_jetson_container_gets_the_urls_and_finds_the_boards_files(compose, checkout):
    access = make_credentials(checkout, "192.168.1.10", tls=True)
    config = services(compose, checkout / "deploy/jetson", BASE="torch", RENDER_GID="104")
    settings, volumes = config["worker"]["environment"], config["worker"]["volumes"]
    assert settings["GAPFARM_BROKER_URL"] == access.broker_url
    root = settings["GAPFARM_SYSFS_ROOT"].removesuffix("/sys")
    mounts = {volume["source"]: volume["target"] for volume in volumes if volume["read_only"]}
    board_files = ["/etc/nv_tegra_release", "/etc/nvpmodel.conf", "/var/lib/nvpmodel"]
    for path in ("/sys", "/proc/stat", *board_files):
        assert mounts[path] == root + path


@pytest.mark.parametrize("unit", sorted(DEPLOY.rglob("*.service")), ids=lambda path: path.name)
def test_systemd_understands_every_line_of_a_unit(unit, tmp_path):
    text = re.sub(r"/opt/\S+/gapfarm", "/bin/true", unit.read_text()).replace("@USER@", "jetson")
    (tmp_path / unit.name).write_text(text)
    verify = [require("systemd-analyze"), "verify", tmp_path / unit.name]
    verified = subprocess.run(verify, capture_output=True, text=True)
    assert verified.returncode == 0
    assert unit.name not in verified.stderr


def test_shellcheck_passes():
    command = [require("shellcheck"), *DEPLOY.rglob("*.sh")]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
