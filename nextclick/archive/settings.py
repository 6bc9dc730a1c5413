"""Settings of the archive, and of training from it. Nothing heavy is imported here."""

from datetime import timedelta

from pydantic import Field

from streams.settings import Duration, SettingsGroup


class ArchiveSettings(SettingsGroup):
    archive: str = "archive"
    """The folder, or s3://BUCKET/PREFIX, that events are archived in."""
    archive_every: Duration = timedelta(minutes=1)
    """How often new events are written to the archive."""
    archive_retention: Duration = timedelta(days=90)
    """A day is deleted from the archive once it has been over for this long."""
    training_span: Duration = timedelta(days=30)
    """Training from the archive reads the days this far back from its newest."""
    training_events: int = Field(default=20_000_000, ge=1)
    """Training from the archive takes at most this many events, the newest."""
