"""The console: one page of static files, and the routes that feed it.

Of `nextclick`'s folders, it may import `api` and `monitoring`.
"""

from nextclick.console.routes import add_console

__all__ = ["add_console"]
