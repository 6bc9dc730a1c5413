"""Why a record cannot be read: its own fault, or the registry's."""

from streams.errors import NextclickError

_MAX_CAUSE_CHARS = 200


class RecordError(ValueError):
    """Reading the record again would not help."""


class NoRegistryError(RecordError):
    """The record needs a registry, and none is set."""


class UnknownSchemaError(RecordError):
    """The registry says that the record's schema does not exist."""


class BadSchemaError(RecordError):
    """The record's schema exists, but cannot be used."""


class MismatchError(RecordError):
    """The record's bytes do not fit its schema."""


class TooLargeError(RecordError):
    """The record decodes to too many values."""


class TooDeepError(RecordError):
    """The record is nested too deeply."""


class RegistryError(NextclickError, ConnectionError):
    """The registry cannot be asked now. As a ConnectionError it is transient, so records wait."""


def brief(error: Exception | str) -> str:
    """Return a library's error as one short line."""
    return " ".join(str(error)[:_MAX_CAUSE_CHARS].split()) or type(error).__name__
