"""The routes. One table feeds both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from inference.requests import ListRequest
from nextclick.api import schemas
from nextclick.api.access import Access
from nextclick.api.backend import Backend
from nextclick.api.parsing import read_entries
from nextclick.api.responses import RequestError
from streams.catalog_records import CatalogItem, item_of, unread_keys


class Route(NamedTuple):
    """One route. `handle` gets the backend, request and parsed query; its docstring goes into OpenAPI."""

    method: str
    path: str
    access: Access
    handle: Callable[[Backend, web.Request, Any], Awaitable[object]]
    response: type
    query: type[schemas.Query] = schemas.Query
    body: type | None = None  # the body holds one of these, or an array
    status: int = 200
    errors: tuple[int, ...] = ()  # error statuses beyond those that its access, query and body imply


async def recommendations(backend: Backend, _: web.Request, query: schemas.ListQuery) -> bytes:
    """Rank a list for a visitor, known or not."""
    return await backend.recommend(ListRequest(**msgspec.structs.asdict(query)))


async def similar(backend: Backend, request: web.Request, query: schemas.SimilarQuery) -> bytes:
    """List the items that go with an item, for no visitor in particular."""
    return await recommendations(backend, request, query)


async def features(backend: Backend, _: web.Request, query: schemas.VisitorQuery) -> dict[str, Any]:
    """Show a visitor's session, window, recent items and searches."""
    if (found := await backend.features(query.user_id)) is None:
        raise RequestError(404, "no visitor with this user_id: never seen, expired or erased")
    return found


async def post_events(backend: Backend, request: web.Request, _: schemas.Query) -> schemas.Accepted:
    """Send clicks to Kafka. If one is invalid, none is sent."""
    clicks = [bytes(click) for click in await read_entries(request, msgspec.Raw)]
    await backend.post_events(clicks)
    return schemas.Accepted(len(clicks))


async def put_items(backend: Backend, request: web.Request, _: schemas.Query) -> schemas.Accepted:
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
    return schemas.Accepted(len(changes), sorted(unread) or msgspec.UNSET)


async def delete_item(backend: Backend, _: web.Request, query: schemas.ItemQuery) -> schemas.Accepted:
    """Delete an item from the catalogue, and so from every list."""
    await backend.change_catalog({query.item_id: None})
    return schemas.Accepted(1)


async def forget_visitor(backend: Backend, _: web.Request, query: schemas.VisitorQuery) -> schemas.Accepted:
    """Erase a visitor."""
    await backend.forget(query.user_id)
    return schemas.Accepted(1)


_READ, _ADMIN, _LIST, _ACCEPTED = Access.READ, Access.ADMIN, schemas.RankedList, schemas.Accepted

ROUTES = (
    Route("GET", "/v1/recommendations", _READ, recommendations, _LIST, schemas.RecommendationsQuery),
    Route("GET", "/v1/similar", _READ, similar, _LIST, schemas.SimilarQuery),
    Route("GET", "/v1/features", _ADMIN, features, schemas.Features, schemas.VisitorQuery, errors=(404,)),
    Route("POST", "/v1/events", Access.EVENTS, post_events, _ACCEPTED, body=schemas.Click, status=202),
    Route("PUT", "/v1/catalog", _ADMIN, put_items, _ACCEPTED, body=schemas.CatalogRecord, status=202),
    Route("DELETE", "/v1/catalog", _ADMIN, delete_item, _ACCEPTED, schemas.ItemQuery, status=202),
    Route("DELETE", "/v1/users", _ADMIN, forget_visitor, _ACCEPTED, schemas.VisitorQuery, status=202),
)
