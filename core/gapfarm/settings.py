"""Settings, read from `GAPFARM_*` environment variables."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from gapfarm.errors import InputError

PREFIX = "GAPFARM_"


class Settings(BaseModel):
    """With neither URL, the farm is embedded: SQLite under `home`, and one local worker."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    home: Path = Field(default_factory=lambda: Path.home() / ".gapfarm")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    lease_s: float = Field(default=60, ge=1)
    sysfs_root: Path = Path("/sys")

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

    @property
    def embedded(self) -> bool:
        return self.broker_url is None
