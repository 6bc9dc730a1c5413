"""The API of real `serve` processes, beside a worker. The tests share them, and each has its own visitors."""

import gzip
import json
import re
import shutil
import socket
import zlib
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from nextclick.api.schemas import Features, RankedList
from nextclick.demo.shop import PRODUCTS
from nextclick.stack.server import LOOPBACK, free_ports
from tests.support.installation import Installation, call, metric, probe

READ, EVENTS, ADMIN = "token-that-reads", "token-that-posts", "token-that-rules"
CATALOGUE = {
    name: {"item_id": name, "title": name, "categories": [department]}
    for department, names in PRODUCTS.items()
    for name in names
}
READ_ROUTES = [("GET", "/v1/recommendations?user_id=u", None), ("GET", "/v1/similar?item_id=Tarp", None)]
ADMIN_ROUTES = [
    ("GET", "/v1/features?user_id=guarded", None),
    ("POST", "/v1/events", {"user_id": "guarded", "item_id": "Tarp"}),
    ("PUT", "/v1/catalog", {"item_id": "guarded", "available": False}),
    ("PATCH", "/v1/catalog", {"item_id": "guarded", "available": False}),
    ("DELETE", "/v1/catalog?item_id=guarded", None),
    ("DELETE", "/v1/users?user_id=nobody", None),
]
ROUTE_NAMES = [f"{method} {path.partition('?')[0]}" for method, path, _ in READ_ROUTES + ADMIN_ROUTES]


class Api(NamedTuple):
    site: Installation
    port: int

    def call(self, method, path, body=None, headers=None, **query):
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        path += f"?{urlencode(query, doseq=True)}" * bool(query)
        return self.once_redis_answers(lambda: call(self.port, method, path, body, headers))

    def once_redis_answers(self, request):
        """Retry while the server finds Redis too slow, as it may on a busy machine."""
        replies = []

        def answered():
            replies.append(request())
            return not re.search(r'"degraded":true}$|^{"error":"(no )?Redis', replies[-1].text)

        self.site.wait_for(answered)
        return replies[-1]

    def ranked(self, path="/v1/recommendations", **query):
        reply = self.call("GET", path, **query)
        assert reply.status == 200, reply.text
        return msgspec.json.decode(reply.text, type=RankedList)

    def items(self, path="/v1/recommendations", **query):
        return [item.item_id for item in self.ranked(path, **query).items]

    def features(self, user_id):
        reply = self.call("GET", "/v1/features", user_id=user_id)
        return None if reply.status == 404 else msgspec.json.decode(reply.text, type=Features)

    def visit(self, user_id, *items, event_type="view"):
        clicks = [{"user_id": user_id, "item_id": item, "event_type": event_type} for item in items]
        reply = self.call("POST", "/v1/events", clicks)
        assert (reply.status, reply.json()) == (202, {"accepted": len(items)})
        self.site.wait_for(lambda: set(items) <= set(getattr(self.features(user_id), "recent_items", ())))

    def put(self, records):
        assert self.call("PUT", "/v1/catalog", records).status == 202


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def api(servers, shop, tmp_path_factory):
    """A server with no token. No request of any test may make a server log a traceback."""
    folder = shutil.copytree(shop, tmp_path_factory.mktemp("http"), dirs_exist_ok=True)
    with Installation(servers.kafka, servers.redis, folder, partitions=2) as site:
        api = Api(site, *free_ports(1))
        site.start_worker()
        site.start_server(api.port)
        api.put(list(CATALOGUE.values()))
        site.wait_for(lambda: metric(api.port, "nextclick_catalog_items") == len(CATALOGUE))
        yield api
        assert "Traceback" not in site.log()


@pytest.fixture(scope="module")
def locked(api):
    """A second server of the same installation, with all three tokens."""
    (port,) = free_ports(1)
    api.site.start_server(port, "--read-token", READ, "--events-token", EVENTS, "--admin-token", ADMIN)
    return Api(api.site, port)


def test_an_unknown_visitor_gets_a_list_and_has_no_features(api):
    ranked = api.ranked(user_id="stranger")
    assert (ranked.user_id, ranked.session.id, ranked.window, ranked.degraded) == (
        "stranger",
        None,
        {},
        False,
    )
    assert len({item.item_id for item in ranked.items}) == 10
    assert api.features("stranger") is None


def test_a_click_shows_in_the_features_and_steers_the_list(api):
    api.visit("camper", "Dome tent", "Sleeping bag", "Sleeping mat")
    assert api.call("POST", "/v1/events", {"user_id": "camper", "query": "stove"}).status == 202
    api.site.wait_for(lambda: api.features("camper").searches == ["stove"])
    ranked = api.ranked(user_id="camper", k=3)
    assert ranked.session.events == api.features("camper").session.events == 4
    assert ranked.model
    assert {item.item_id for item in ranked.items} < set(PRODUCTS["camping"])


@pytest.mark.parametrize("user_id", ["007", "null pointer", "1e3", " a+b&c=d/%41?#", "<b>ü😀", "é" * 512])
def test_any_text_is_an_id(api, user_id):
    api.visit(user_id, "Tarp")
    assert api.features(user_id).user_id == api.ranked(user_id=user_id).user_id == user_id


def test_parameters_shape_the_list(api):
    usual = api.items(user_id="stranger")
    assert len(api.items(user_id="stranger", k=25, diversity=1)) == 25
    assert len(set(api.items(user_id="stranger", exclude=usual)) - set(usual)) == 10
    assert set(api.items(user_id="stranger", category="audio", k=200)) == set(PRODUCTS["audio"])
    for department in ("garden", "coffee"):
        assert api.items(user_id="stranger", interests=[department])[0] in PRODUCTS[department]


def test_the_most_ids_that_may_be_excluded_fit_in_a_request(api):
    assert len(api.items(user_id="stranger", exclude=[f"{number:064}" for number in range(500)])) == 10


def test_the_item_on_screen_steers_the_list_and_is_left_out(api):
    for items in (
        api.items(user_id="stranger", item_id="Tamper"),
        api.items("/v1/similar", item_id="Tamper"),
    ):
        assert len(items) == 10
        assert "Tamper" not in items
        assert items[0] in PRODUCTS["coffee"]


def test_the_repeat_policy_decides_which_own_items_return(api):
    api.visit("buyer", "Turntable", event_type="purchase")
    api.visit("buyer", "Amplifier", "Stylus")
    returning = {
        repeats: {"Turntable", "Amplifier"} & set(api.items(user_id="buyer", k=200, repeats=repeats))
        for repeats in ("allow", "no_purchased", "no_seen")
    }
    assert returning == {"allow": {"Turntable", "Amplifier"}, "no_purchased": {"Amplifier"}, "no_seen": set()}


def test_sold_out_and_deleted_items_leave_the_lists_of_every_server_full(api, locked):
    sold_out, deleted, *_ = api.items(user_id="stranger")
    api.put(CATALOGUE[sold_out] | {"available": False})
    assert api.call("DELETE", "/v1/catalog", item_id=deleted).status == 202
    for server in (api, locked):

        def listed(server=server):
            return set(server.items(user_id="stranger", headers=bearer(READ)))

        api.site.wait_for(lambda: not {sold_out, deleted} & listed())
        assert len(listed()) == 10
    api.put([CATALOGUE[sold_out], CATALOGUE[deleted]])
    api.site.wait_for(lambda: {sold_out, deleted} <= set(api.items(user_id="stranger", k=200)))


def test_an_item_is_read_under_the_names_that_the_topic_reads(api):
    def listed():
        return api.items(user_id="stranger", category="mugs")

    reply = api.call(
        "PUT", "/v1/catalog", {"sku": 77, "name": "Mug", "category": "mugs|sale", "html": "x" * 999}
    )
    assert (reply.status, reply.json()) == (202, {"accepted": 1, "unread": ["html"]})
    api.site.wait_for(lambda: listed() == ["77"])
    api.put({"item_id": "77", "categories": ["mugs"], "in_stock": False})
    api.site.wait_for(lambda: listed() == [])


def test_patches_through_two_servers_change_only_what_they_name(api, locked):
    api.put({"item_id": "jug", "available": False, "title": "Jug", "categories": ["pots"]})
    assert api.call("PATCH", "/v1/catalog", {"sku": "jug", "category": "jugs"}).status == 202
    assert locked.call("PATCH", "/v1/catalog", {"sku": "jug", "stock": 2}, bearer(ADMIN)).status == 202
    api.site.wait_for(lambda: api.items(user_id="stranger", category="jugs") == ["jug"])
    assert api.call("DELETE", "/v1/catalog", item_id="jug").status == 202
    api.site.wait_for(lambda: api.items(user_id="stranger", category="jugs") == [])


def test_variants_are_one_product_in_requests_and_clicks(api):
    def listed(**query):
        return api.items(user_id="stranger", category="hats", **query)

    api.put([{"id": f"hat-{size}", "group_id": "hat", "category": "hats"} for size in "SL"])
    api.site.wait_for(lambda: listed() == ["hat"])
    assert listed(exclude="hat-S") == listed(item_id="hat-L") == []

    def counts_for_the_product():  # the worker reads the catalogue on its own
        api.call("POST", "/v1/events", {"user_id": "hatter", "item_id": "hat-S"})
        return "hat" in getattr(api.features("hatter"), "recent_items", ())

    api.site.wait_for(counts_for_the_product)
    for size in "SL":
        assert api.call("DELETE", "/v1/catalog", item_id=f"hat-{size}").status == 202
    api.site.wait_for(lambda: listed() == [])


def test_half_an_emoji_does_not_refuse_a_body(api):
    click = {"user_id": "cut", "item_id": "Rake", "note": "\ud83d"}
    assert api.call("POST", "/v1/events", click).status == 202


def test_an_erased_visitor_is_unknown(api):
    api.visit("leaver", "Rake")
    assert api.call("DELETE", "/v1/users", user_id="leaver").status == 202
    api.site.wait_for(lambda: api.features("leaver") is None)
    assert api.ranked(user_id="leaver").window == {}


def test_one_bad_click_stops_the_whole_array(api):
    reply = api.call("POST", "/v1/events", [{"user_id": "half", "item_id": "Rake"}, {"item_id": "Rake"}])
    assert reply.status == 400
    assert not any(b"half" in record.value() for record in api.site.records(api.site.posted))


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("GET /v1/recommendations", None, 400, "user_id"),
        ("GET /v1/recommendations?user_id=", None, 400, "user_id"),
        ("GET /v1/recommendations?user_id=a&user_id=b", None, 400, "twice"),
        ("GET /v1/recommendations?user_id=%ff", None, 400, "UTF-8"),
        ("GET /v1/recommendations?user_id=" + "%C3%A9" * 513, None, 400, "1,024 bytes"),
        ("GET /v1/recommendations?user_id=u&k=0", None, 400, "$.k"),
        ("GET /v1/recommendations?user_id=u&k=201", None, 400, "<= 200"),
        ("GET /v1/recommendations?user_id=u&k=ten", None, 400, "$.k"),
        ("GET /v1/recommendations?user_id=u&diversity=nan", None, 400, "diversity"),
        ("GET /v1/recommendations?user_id=u&repeats=never", None, 400, "repeats"),
        ("GET /v1/recommendations?user_id=u&exlude=a", None, 400, "exlude"),
        ("GET /v1/recommendations?user_id=u" + "&exclude=a" * 501, None, 400, "<= 500"),
        ("GET /v1/recommendations?user_id=u" + "&exclude=a" * 5000, None, 400, "parameters"),
        ("GET /v1/recommendations?user_id=u" + "&interests=a" * 21, None, 400, "<= 20"),
        ("GET /v1/similar", None, 400, "item_id"),
        ("GET /v1/features", None, 400, "user_id"),
        ("GET /v1/features?user_id=stranger", None, 404, "no visitor"),
        ("DELETE /v1/users", None, 400, "user_id"),
        ("DELETE /v1/catalog", None, 400, "item_id"),
        ("POST /v1/events", b"", 400, "truncated"),
        ("POST /v1/events", b"{nope}", 400, "malformed"),
        ("POST /v1/events", b"[" * 100_000, 400, "nested"),
        ("POST /v1/events", {"user_id": "u"}, 400, "item"),
        ("POST /v1/events", [1] * 10_001, 400, "<= 10000"),
        ("PUT /v1/catalog", {"title": "Nameless"}, 400, "item_id"),
        ("PUT /v1/catalog", [{"id": 1}, {"id": 2, "stock": "some"}], 400, "item 1: available is 'some'"),
        ("PUT /v1/catalog", {"item_id": "a", "sold_out": True}, 400, "'sold_out' is not read"),
        ("PUT /v1/catalog", {"item_id": "a", "name": {"en": "Mug"}}, 400, "name is an object"),
        ("PUT /v1/catalog", [7], 400, "object"),
        ("PUT /v1/catalog", b'{"item_id": "\xff"}', 400, "UTF-8"),
        ("PUT /v1/catalog", {"item_id": "é" * 513}, 400, "1,024 bytes"),
        ("GET /v1/nothing", None, 404, "/openapi.json"),
        ("GET /v1/events", None, 405, "POST"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_bad_input_is_refused_with_its_cause(api, request_line, body, status, cause):
    reply = api.call(*request_line.split(), body)
    assert reply.status == status
    assert cause in reply.json()["error"]


def test_a_large_body_is_refused_by_its_length_unread_or_as_it_streams(api):
    announced = api.call("POST", "/v1/events", b"", {"Content-Length": str(2**40)})
    streamed = api.call("POST", "/v1/events", iter([b" " * 2**16] * 17))
    for reply in (announced, streamed):
        assert reply.status == 413
        assert "1048576 bytes" in reply.json()["error"]


def test_a_body_that_is_not_the_gzip_it_claims_is_refused(api):
    assert api.call("POST", "/v1/events", b"plain text", {"Content-Encoding": "gzip"}).status == 400


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body_is_read_up_to_the_same_limit(api, encoding, compress):
    def status(size):
        body = compress(b'{"user_id": "packer", "item_id": "Tarp"}'.ljust(size))
        return api.call("POST", "/v1/events", body, {"Content-Encoding": encoding}).status

    assert [status(2**20), status(2**20 + 1)] == [202, 413]


def test_an_unknown_encoding_is_refused(api):
    assert api.call("POST", "/v1/events", b"{}", {"Content-Encoding": "compress"}).status == 415


@pytest.mark.parametrize(("method", "path", "body"), READ_ROUTES + ADMIN_ROUTES)
def test_each_token_opens_its_routes_only(locked, method, path, body):
    def status(headers):
        return locked.call(method, path, body, headers).status

    wrong = [None, bearer(""), bearer(ADMIN[:-1]), bearer("é"), {"Authorization": f"Basic {ADMIN}"}]
    assert [status(headers) for headers in wrong] == [401] * 5
    assert status(bearer(READ)) == (200 if (method, path, body) in READ_ROUTES else 403)
    assert status(bearer(EVENTS)) == (202 if path == "/v1/events" else 403)
    assert status(bearer(ADMIN) | {"Host": "shop.example", "Via": "1.1 proxy"}) in (200, 202, 404)


def test_the_console_shows_its_page_to_all_and_its_data_to_the_admin(locked):
    assert locked.call("GET", "/").status == 200
    statuses = [
        locked.call("GET", "/console/versions", None, bearer(token)).status
        for token in ("", READ, EVENTS, ADMIN)
    ]
    assert statuses == [401, 403, 403, 200]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "["},
    ],
    ids=str,
)
def test_with_no_token_the_pages_of_other_sites_are_refused(api, headers):
    assert {api.call(*route, headers).status for route in READ_ROUTES + ADMIN_ROUTES} == {403}


@pytest.mark.parametrize(
    "header",
    ["X-Forwarded-For", "x-forwarded-proto", "Forwarded", "Via", "X-Real-IP", "True-Client-IP", "CF-Ray"],
)
def test_with_no_token_a_proxied_request_reaches_only_the_probes(api, header):
    routes, headers = [*READ_ROUTES, *ADMIN_ROUTES, ("GET", "/console/versions", None)], {header: "192.0.2.1"}
    assert {api.call(*route, headers).status for route in routes} == {403}
    assert api.call("GET", "/readyz", None, headers).status == 200


def test_with_no_token_a_request_as_nginx_forwards_it_can_only_read_lists(api):
    def status(request_line):
        with socket.create_connection((LOOPBACK, api.port)) as connection:
            connection.sendall(f"{request_line} HTTP/1.0\r\nHost: {LOOPBACK}:{api.port}\r\n\r\n".encode())
            return int(connection.makefile().readline().split()[1])

    assert [status("DELETE /v1/users?user_id=nobody"), status("GET /v1/similar?item_id=Tarp")] == [403, 200]


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1", "[::1]"])
def test_with_no_token_the_servers_own_page_is_answered(api, name):
    host = f"{name}:{api.port}"
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert len(api.items(user_id="stranger", headers=headers)) == 10


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "no token is set"),
        (["--read-token", "same", "--admin-token", "same"], "give each its own"),
        (["--read-token", "same", "--events-token", "same"], "give each its own"),
        (["--read-token", ""], "setting read_token"),
        ([], "choose another --port"),
    ],
    ids=str,
)
def test_serve_refuses_to_start(api, flags, cause):
    # The port is taken, so that nothing listens beyond loopback even if the refusal fails.
    with socket.create_server((LOOPBACK, 0)) as taken:
        done = api.site.run("serve", "--port", taken.getsockname()[1], *flags, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_probes_and_metrics_need_no_token_and_name_no_id(locked):
    assert [probe(locked.port, path) for path in ("/healthz", "/readyz", "/openapi.json")] == [200] * 3
    timed = metric(locked.port, "nextclick_http_request_seconds_count")
    locked.call("GET", "/v1/features?user_id=secret")
    locked.call("GET", "/secret")
    assert metric(locked.port, "nextclick_http_request_seconds_count") == timed + 3  # with the first scrape
    text = locked.call("GET", "/metrics").text
    assert 'nextclick_http_requests_total{route="/v1/features",status="401"}' in text
    assert 'nextclick_http_requests_total{route="other",status="404"}' in text
    assert "secret" not in text


@pytest.fixture(scope="module")
def document(locked):
    """The API as its document describes it. Its tests come last: generated requests change the shop."""
    return schemathesis.openapi.from_url(f"http://{LOOPBACK}:{locked.port}/openapi.json")


def test_the_document_is_valid_and_holds_every_route(document):
    document.validate()
    described = {operation.ok().label for operation in document.get_all_operations()}
    assert described == {*ROUTE_NAMES, "GET /healthz", "GET /readyz", "GET /metrics"}
    posting = document.raw_schema["paths"]["/v1/events"]["post"]
    assert posting["security"] == [{"events_token": []}, {"admin_token": []}]


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("route", ROUTE_NAMES)
@seed(0)
@settings(
    max_examples=40,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(strategies.data())
def test_generated_requests_get_the_documented_answers_and_no_5xx(locked, document, route, mode, data):
    method, path = route.split()
    case = data.draw(document[path][method].as_strategy(mode))
    conformance = [status_code_conformance, content_type_conformance, response_schema_conformance]
    response = locked.once_redis_answers(lambda: case.call(headers=bearer(ADMIN)))
    case.validate_response(response, checks=[not_a_server_error, *conformance])
