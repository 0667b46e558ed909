"""Settings, read from `GAPFARM_*` environment variables."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from gapfarm.errors import InputError
from gapfarm.files import PathLike

PREFIX = "GAPFARM_"
_PASSWORDS = (re.compile(r"://[^:/]*:(.+)@"), re.compile(r"[?&]password=([^&]+)"))


class Settings(BaseModel):
    """With neither URL, the farm is embedded: SQLite under `home`, and one local worker."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    home: Path = Field(default_factory=lambda: Path.home() / ".gapfarm")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    lease_s: float = Field(default=60, ge=1)
    sysfs_root: Path = Path("/sys")
    _from_arguments: bool = False

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @classmethod
    def from_env(cls) -> "Settings":
        given = {
            name: value
            for name in cls.model_fields
            if (value := os.environ.get(PREFIX + name.upper()))
        }
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}") from None

    def for_farm(
        self, database_url: str | None, broker_url: str | None, home: PathLike | None
    ) -> "Settings":
        """For a farm that a program names. Neither of its URLs comes from the environment."""
        given = {"database_url": database_url, "broker_url": broker_url, "home": home or self.home}
        settings = Settings.model_validate(dict(self) | given)
        settings._from_arguments = True
        return settings

    def name_of(self, field: str) -> str:
        """What the user calls a setting, for a message."""
        return f"{field}=" if self._from_arguments else PREFIX + field.upper()

    def environment(self) -> dict[str, str]:
        """This process's environment, changed so that a child has these settings."""
        environment = dict(os.environ)
        for name, value in self:
            text = value.get_secret_value() if isinstance(value, SecretStr) else value
            environment[PREFIX + name.upper()] = "" if text is None else str(text)
        return environment

    @property
    def embedded(self) -> bool:
        """Whether jobs run on a local worker. Running them on a farm takes both URLs."""
        if (self.database_url is None) != (self.broker_url is None):
            missing = "broker_url" if self.broker_url is None else "database_url"
            raise InputError(
                f"{self.name_of(missing)} is not set: set both URLs to use a farm, "
                "or neither to run on this machine"
            )
        return self.broker_url is None

    @property
    def worker_lock(self) -> Path:
        """The file that the embedded farm's one worker holds."""
        return self.home / "worker.lock"

    @property
    def following_lock(self) -> Path:
        """The file that is held by all who follow an embedded sweep, and so need that worker."""
        return self.home / "following.lock"

    def redact(self, text: str) -> str:
        """`text` without the URLs' passwords, for a library's message that may quote them."""
        for url in (self.database_url, self.broker_url):
            for pattern in _PASSWORDS:
                if url and (found := pattern.search(url.get_secret_value())):
                    text = text.replace(found[1], "***").replace(unquote(found[1]), "***")
        return text
