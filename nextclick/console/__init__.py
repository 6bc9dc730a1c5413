"""The console: one page of static files, and the routes that feed it."""

from nextclick.console.routes import add_console

__all__ = ["add_console"]
