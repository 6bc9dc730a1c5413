"""The routes. One table feeds both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from inference.requests import ListRequest
from nextclick.api import schemas as shapes
from nextclick.api.access import Access
from nextclick.api.backend import Backend
from nextclick.api.parsing import read_entries
from nextclick.api.responses import RequestError
from streams.catalog_records import CatalogItem, item_of, unread_keys


class Route(NamedTuple):
    """`handle` is given the storefront, the request and its checked query. Its docstring is the summary."""

    method: str
    path: str
    access: Access
    handle: Callable[[Backend, web.Request, Any], Awaitable[object]]
    gives: type
    query: type[shapes.Query] = shapes.Query
    takes: type | None = None  # the body holds one of these, or an array
    status: int = 200
    refuses: tuple[int, ...] = ()  # beside what its access, query and body imply


async def recommendations(backend: Backend, _: web.Request, query: shapes.ListQuery) -> bytes:
    """Rank a list for a visitor, known or not."""
    return await backend.recommend(ListRequest(**msgspec.structs.asdict(query)))


async def similar(backend: Backend, request: web.Request, query: shapes.SimilarQuery) -> bytes:
    """List the items that go with an item, for no visitor in particular."""
    return await recommendations(backend, request, query)


async def features(backend: Backend, _: web.Request, query: shapes.VisitorQuery) -> dict[str, Any]:
    """Show a visitor's session, window, recent items and searches."""
    if (found := await backend.features(query.user_id)) is None:
        raise RequestError(404, "no visitor with this user_id: never seen, expired or erased")
    return found


async def post_events(backend: Backend, request: web.Request, _: shapes.Query) -> shapes.Accepted:
    """Send clicks to Kafka. If one is invalid, none is sent."""
    clicks = [bytes(click) for click in await read_entries(request, msgspec.Raw)]
    await backend.post_events(clicks)
    return shapes.Accepted(len(clicks))


async def put_items(backend: Backend, request: web.Request, _: shapes.Query) -> shapes.Accepted:
    """Add or replace catalogue items. Of two with one id, the later counts."""
    changes: dict[str, CatalogItem] = {}
    unread: set[str] = set()
    for number, record in enumerate(await read_entries(request, dict[str, Any])):
        try:
            item = item_of(record)
            unread.update(unread_keys(record))
        except ValueError as error:
            raise RequestError(400, f"item {number}: {error}") from None
        changes[item.item_id] = item
    await backend.change_catalog(changes)
    return shapes.Accepted(len(changes), sorted(unread) or msgspec.UNSET)


async def delete_item(backend: Backend, _: web.Request, query: shapes.ItemQuery) -> shapes.Accepted:
    """Delete an item from the catalogue, and so from every list."""
    await backend.change_catalog({query.item_id: None})
    return shapes.Accepted(1)


async def forget_visitor(backend: Backend, _: web.Request, query: shapes.VisitorQuery) -> shapes.Accepted:
    """Erase a visitor."""
    await backend.forget(query.user_id)
    return shapes.Accepted(1)


_READ, _ADMIN, _LIST, _ACCEPTED = Access.READ, Access.ADMIN, shapes.RankedList, shapes.Accepted

ROUTES = (
    Route("GET", "/v1/recommendations", _READ, recommendations, _LIST, shapes.RecommendationsQuery),
    Route("GET", "/v1/similar", _READ, similar, _LIST, shapes.SimilarQuery),
    Route("GET", "/v1/features", _ADMIN, features, shapes.Features, shapes.VisitorQuery, refuses=(404,)),
    Route("POST", "/v1/events", Access.EVENTS, post_events, _ACCEPTED, takes=shapes.Click, status=202),
    Route("PUT", "/v1/catalog", _ADMIN, put_items, _ACCEPTED, takes=shapes.CatalogRecord, status=202),
    Route("DELETE", "/v1/catalog", _ADMIN, delete_item, _ACCEPTED, shapes.ItemQuery, status=202),
    Route("DELETE", "/v1/users", _ADMIN, forget_visitor, _ACCEPTED, shapes.VisitorQuery, status=202),
)
