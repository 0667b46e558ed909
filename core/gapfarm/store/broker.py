"""Celery, which carries job ids to the idle workers of a hardware class."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from celery.loaders.app import AppLoader
from kombu import Connection
from kombu.exceptions import KombuError
from redis import RedisError

from gapfarm.errors import InputError, Unreachable
from gapfarm.settings import Settings
from gapfarm.store import queue
from gapfarm.store.database import Database
from gapfarm.store.workers import classes_on

TASK = "gapfarm.run"

_COMMON: dict[str, Any] = {
    "accept_content": ["json"],
    "task_ignore_result": True,
    "task_publish_retry": False,  # idle workers publish again, from the rows
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_channel_error_retry": True,
    "broker_pool_limit": None,
    "worker_hijack_root_logger": False,
}
_IN_MEMORY: dict[str, Any] = {
    "broker_transport_options": {"polling_interval": 0.005},
    "worker_prefetch_multiplier": 1,
    "worker_enable_remote_control": False,
}
_REDIS: dict[str, Any] = {
    "broker_transport_options": {
        "socket_timeout": 5,
        "socket_connect_timeout": 5,
        "socket_keepalive": True,
        "health_check_interval": 5,
    },
    # With a multiplier of 1 and no remote control, a worker whose Redis is down as a job ends
    # never consumes again.
    "worker_disable_prefetch": True,
    "worker_prefetch_multiplier": 0,
    "worker_enable_remote_control": True,
}


class _OwnSettingsOnly(AppLoader):
    def read_configuration(self, *_: Any) -> None:
        """Celery would import the module that CELERY_CONFIG_MODULE names."""


def queue_name(hardware: str) -> str:
    return f"gapfarm.{hardware}"


def celery_app(settings: Settings) -> Celery:
    """The `CELERY_*` variables of a program that calls gapfarm neither reach this nor change."""
    app = Celery(
        "gapfarm",
        broker=_url(settings),
        loader=_OwnSettingsOnly,
        fixups=(),
        set_as_current=False,
    )
    app.backend_cls = "disabled"  # as a setting, it would yield to CELERY_RESULT_BACKEND
    app.conf.update(_COMMON | (_IN_MEMORY if settings.embedded else _REDIS))
    return app


def dispatch(db: Database, app: Celery, classes: Collection[str], host: str | None = None) -> None:
    """Publish one job for each idle worker of these classes, and of any other that `host` has.

    The queue proper stays in the database, so a more urgent job never waits behind messages.
    """
    republish_s = min(db.settings.lease_s / 4, 4)
    with db.write() as connection:
        due = [
            (hardware, job_id)
            for hardware in {*classes, *(classes_on(connection, host) if host else ())}
            for job_id in queue.due(connection, hardware, republish_s)
        ]
    if due:
        with _connection(app, db.settings) as connection:
            for hardware, job_id in due:
                app.send_task(TASK, [job_id], queue=queue_name(hardware), connection=connection)


def check_broker(settings: Settings, app: Celery | None = None) -> None:
    with _connection(app or celery_app(settings), settings):
        pass


@contextmanager
def _connection(app: Celery, settings: Settings) -> Iterator[Any]:
    # Without a URL of its own, this would follow CELERY_BROKER_URL.
    with app.connection_for_write(_url(settings)) as connection:
        try:
            yield connection.ensure_connection(max_retries=0)
        except (KombuError, RedisError, OSError) as error:
            raise Unreachable(
                f"cannot use the broker at {connection.host}: {settings.redact(str(error))}; "
                f"check {settings.name_of('broker_url')} and the server"
            ) from None


def _url(settings: Settings) -> str:
    if settings.broker_url is None:
        return "memory://localhost/"
    try:
        url = urlsplit(settings.broker_url.get_secret_value())
        options = dict(parse_qsl(url.query))
        valid = url.scheme in ("redis", "rediss") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            f"{settings.name_of('broker_url')} must look like redis://:PASSWORD@HOST:6379/0 "
            "(rediss:// for TLS), with any @, / or : in the password percent-encoded"
        )
    try:
        Connection(url.geturl())
    except TypeError:
        names = ", ".join(options)
        raise InputError(
            f"{settings.name_of('broker_url')} has an unknown option: {names}"
        ) from None
    if url.scheme == "rediss":
        # Unless told otherwise, kombu accepts any certificate.
        query = {"ssl_cert_reqs": "required", **options}
        url = url._replace(query=urlencode(query))
    return url.geturl()
