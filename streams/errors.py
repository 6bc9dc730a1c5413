"""The error that people read."""


class NextclickError(Exception):
    """A fault the user can mend. Its message is one line: the place, the cause and the way out."""
