"""Authorising requests: by bearer token or, if no token is set, by their coming from this machine."""

import re
from enum import Enum, auto
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import HttpVersion10, web

from nextclick.api.responses import Handler, RequestError
from nextclick.setting_groups import ServeSettings
from streams.errors import NextclickError

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_PROXY_HEADER = re.compile(
    r"forwarded|(real|client|connecting)-?ip|^(via|cdn-loop|x-varnish|x-amzn-trace-id)$"
    r"|^(cf|tailscale|x-envoy|x-original)-",
    re.IGNORECASE,
)


class Access(Enum):
    OPEN = auto()
    READ = auto()
    EVENTS = auto()
    ADMIN = auto()


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def _names_loopback(host_header: str) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def _refuse_other_sites(request: web.Request) -> None:
    """Refuse requests from other sites' pages, which can reach loopback through a local browser."""
    headers = request.headers
    host = headers.get("Host", "localhost")
    if not _names_loopback(host):  # a site can point its own name at 127.0.0.1
        raise RequestError(403, "Host is not a loopback address; set a token to serve under other names")
    own = f"http://{host}"
    if headers.get("Origin", own) != own or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise RequestError(403, "the request's Origin is another site, which this server does not answer")


def _refuse_proxies(request: web.Request, needed: Access) -> None:
    """Refuse requests from other machines that reach loopback through a local proxy."""
    sign = next(filter(_PROXY_HEADER.search, request.headers), None)
    # By default nginx adds no header, but speaks HTTP/1.0. So do load testers, which may read lists.
    if not sign and request.version == HttpVersion10 and needed is not Access.READ:
        sign = "HTTP/1.0"
    if sign:
        cause = f"{sign[:40]} suggests a proxy, and no token is set; set NEXTCLICK_{needed.name}_TOKEN"
        raise RequestError(403, cause)


class Authoriser:
    def __init__(self, host: str, settings: ServeSettings) -> None:
        tokens = {
            Access.READ: settings.read_token,
            Access.EVENTS: settings.events_token,
            Access.ADMIN: settings.admin_token,
        }
        self._tokens = {held: token.get_secret_value().encode() for held, token in tokens.items() if token}
        if not self._tokens and not _is_loopback(host):
            raise NextclickError(
                f"--host {host} is not loopback, and no token is set; "
                "set NEXTCLICK_ADMIN_TOKEN, NEXTCLICK_READ_TOKEN or NEXTCLICK_EVENTS_TOKEN"
            )

    def admit(self, request: web.Request, needed: Access) -> None:
        """Raise `RequestError` unless the request has the access needed."""
        if not self._tokens:
            _refuse_other_sites(request)
            if needed is not Access.OPEN:
                _refuse_proxies(request, needed)
        elif needed is not Access.OPEN and (held := self._held_by(request)) not in (needed, Access.ADMIN):
            raise RequestError(
                403, f"this route needs the {needed.name.lower()} token, not the {held.name.lower()} token"
            )

    def guard(self, handler: Handler, needed: Access = Access.ADMIN) -> Handler:
        """Wrap `handler`, so that it runs only for a request that has the access needed."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            self.admit(request, needed)
            return await handler(request)

        return guarded

    def _held_by(self, request: web.Request) -> Access:
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise RequestError(401, "no token; send the header `Authorization: Bearer TOKEN`", _CHALLENGE)
        shown = text.strip().encode(errors="surrogateescape")
        for held, token in self._tokens.items():
            if compare_digest(shown, token):
                return held
        raise RequestError(401, "the token is not one of this server's", _CHALLENGE)
