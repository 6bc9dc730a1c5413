"""The routes. One table feeds both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from inference.requests import ListRequest
from nextclick.api import schemas
from nextclick.api.access import Access
from nextclick.api.backend import Backend
from nextclick.api.parsing import read_entries
from nextclick.api.responses import RequestError
from nextclick.runtime.catalog_feed import catalog_reader
from nextclick.runtime.catalog_patches import send_patches
from streams.catalog.reader import Record
from streams.catalog_records import CatalogItem
from streams.clicks.envelopes import unwrap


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
    request, variants = ListRequest(**msgspec.structs.asdict(query)), backend.catalog.variants
    if variants.products:
        request.item_id = variants.product_of(request.item_id)
        request.exclude = list(map(variants.product_of, request.exclude))
    return await backend.recommend(request)


async def similar(backend: Backend, request: web.Request, query: schemas.SimilarQuery) -> bytes:
    """List the items that go with an item, for no visitor in particular."""
    return await recommendations(backend, request, query)


async def features(backend: Backend, _: web.Request, query: schemas.VisitorQuery) -> dict[str, Any]:
    """Show a visitor's session, window, recent items and searches."""
    if (found := await backend.profile(query.user_id)) is None:
        raise RequestError(404, "no visitor with this user_id: never seen, expired or erased")
    return found


async def post_events(backend: Backend, request: web.Request, _: schemas.Query) -> schemas.Accepted:
    """Send clicks to Kafka. If one is invalid, none is sent."""
    clicks = [bytes(click) for click in await read_entries(request, msgspec.Raw)]
    await backend.post_events(clicks)
    return schemas.Accepted(len(clicks))


async def _read_items(
    backend: Backend, request: web.Request
) -> tuple[list[tuple[Record, CatalogItem]], schemas.Accepted]:
    """Return the body's records with their items, and the answer to give once they are written."""
    reader, found = catalog_reader(backend.settings), []
    unread: set[str] = set()
    for number, entry in enumerate(await read_entries(request, dict[str, Any])):
        try:
            row, deleted = unwrap(entry)
            record = reader.record(row)
            if deleted:
                record = reader.record({"item_id": record.value("item_id"), "available": False})
            found.append((record, item := record.item()))
            unread.update(record.unread_keys(item))
        except ValueError as error:
            raise RequestError(400, f"item {number}: {error}") from None
    return found, schemas.Accepted(len({item.item_id for _, item in found}), sorted(unread) or msgspec.UNSET)


async def put_items(backend: Backend, request: web.Request, _: schemas.Query) -> schemas.Accepted:
    """Add or replace catalogue items. Of two with one id, the later counts."""
    found, accepted = await _read_items(backend, request)
    await backend.change_catalog({item.item_id: item for _, item in found})
    return accepted


async def patch_items(backend: Backend, request: web.Request, _: schemas.Query) -> schemas.Accepted:
    """Change only the named fields and attributes of catalogue items."""
    found, accepted = await _read_items(backend, request)
    patches = [patch for record, _ in found for patch in record.patches()]
    await backend.produce(partial(send_patches, backend.settings.catalog_topic, patches))
    return accepted


async def delete_item(backend: Backend, _: web.Request, query: schemas.ItemQuery) -> schemas.Accepted:
    """Delete an item from the catalogue, and so from every list. A variant's clicks still count."""
    product = backend.catalog.variants.products.get(query.item_id, "")
    await backend.change_catalog({query.item_id: CatalogItem(query.item_id, False, group_id=product)})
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
    Route("PATCH", "/v1/catalog", _ADMIN, patch_items, _ACCEPTED, body=schemas.CatalogPatch, status=202),
    Route("DELETE", "/v1/catalog", _ADMIN, delete_item, _ACCEPTED, schemas.ItemQuery, status=202),
    Route("DELETE", "/v1/users", _ADMIN, forget_visitor, _ACCEPTED, schemas.VisitorQuery, status=202),
)
