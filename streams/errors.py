"""The error that is shown to users without a traceback."""


class NextclickError(Exception):
    """An error that the user can fix. Its message is one line: the place, the cause and the way out."""
