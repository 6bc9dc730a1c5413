"""The settings of the HTTP API and of the archive. `--help` loads this module, so import nothing heavy."""

import re
from datetime import timedelta
from itertools import combinations
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from streams.settings import Duration, SettingsGroup

DEFAULT_PORT = 8000


def _fits_a_header(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{1,1024}", token.get_secret_value()):
        raise ValueError("write a token as 1 to 1024 printable ASCII characters, with no space")
    return token


Token = Annotated[SecretStr, AfterValidator(_fits_a_header)]


class ServeSettings(SettingsGroup):
    read_token: Token | None = None
    """The bearer token that reads lists and similar items, and opens no other route."""
    events_token: Token | None = None
    """The bearer token that posts events, and opens no other route."""
    admin_token: Token | None = None
    """The bearer token that opens every route, and the console."""
    max_body_bytes: int = Field(1024 * 1024, ge=1024, le=64 * 1024 * 1024)
    """The largest request body that is read, before and after decompression."""

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        for one, other in combinations(("read_token", "events_token", "admin_token"), 2):
            if (token := getattr(self, one)) and token == getattr(self, other):
                raise ValueError(f"{one} equals {other}, so it would have both rights; give each its own")
        return self


class ArchiveSettings(SettingsGroup):
    archive: str = "archive"
    """The folder, or s3://BUCKET/PREFIX, that events are archived in."""
    archive_every: Duration = timedelta(minutes=1)
    """How often new events are written to the archive."""
    archive_retention: Duration = timedelta(days=90)
    """A day's files are deleted from the archive this long after the day ends."""
    training_span: Duration = timedelta(days=30)
    """Training from the archive reads this far back from the archive's newest day."""
    training_events: int = Field(default=20_000_000, ge=1)
    """Training from the archive takes at most this many events, the newest."""
