"""The console in headless Chromium, over a real server, worker, Kafka and Redis."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from nextclick.demo.shop import PRODUCTS, catalog
from nextclick.stack.server import free_ports
from tests.support.installation import PATIENCE_S, Installation, probe

ADMIN, READER = "the-admin-token", "the-read-token"
MARKUP = '<img src="planted.png" onerror="document.title = 1"><b>Tamper</b> & co'
DATA_ROUTES = ("status", "versions", "interests", "products")

expect.set_options(timeout=PATIENCE_S * 1000)


def chromium_path(playwright):
    """Return the Chromium on PATH, or else Playwright's own, which is downloaded once."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    if not Path(playwright.chromium.executable_path).exists():
        subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"], check=True)
    return playwright.chromium.executable_path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(playwright))


@pytest.fixture(scope="module")
def port():
    return free_ports(1)[0]


@pytest.fixture(scope="module")
def store(servers, shop, browser, port, tmp_path_factory):
    """The generated shop, served behind tokens. One product's title holds markup."""
    folder = tmp_path_factory.mktemp("console")
    shutil.copytree(shop, folder, dirs_exist_ok=True)
    settings = {"partitions": 2, "admin_token": ADMIN, "read_token": READER}
    with Installation(servers.kafka, servers.redis, folder, **settings) as site:
        site.start_worker()
        site.start_server(port)
        items = [item | {"title": MARKUP} if item["item_id"] == "Tamper" else item for item in catalog()]
        with browser.new_context(extra_http_headers={"Authorization": f"Bearer {ADMIN}"}) as admin:
            assert admin.request.put(f"http://127.0.0.1:{port}/v1/catalog", data=items).status == 202
            products = f"http://127.0.0.1:{port}/console/products"
            site.wait_for(
                lambda: sum(bool(p["categories"]) for p in admin.request.get(products).json()) == 72
            )
        yield site


@pytest.fixture
def locked_page(browser, store, port):
    """The page before any token. Afterwards: it asked only its server, and broke no rule of its policy."""
    origin, requests, faults = f"http://127.0.0.1:{port}/", [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.text.startswith("Failed to load") or faults.append(said.text))
        assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]
        yield page
        expect(page.locator("#fault")).to_be_hidden()
    assert [url for url in requests if not url.startswith(origin) or url.endswith("planted.png")] == []
    assert faults == []


@pytest.fixture
def page(locked_page):
    log_in(locked_page, ADMIN)
    return locked_page


def log_in(page, token):
    page.get_by_label("Admin token").fill(token)
    page.get_by_role("button", name="Open").click()


def view(page, item_id):
    page.locator(f'.product[title="{item_id}"]').click()
    expect(page.locator("#shopper-state .recent .chip").first).to_have_text(
        MARKUP if item_id == "Tamper" else item_id
    )


def tile(page, name):
    return page.locator(".tile", has=page.get_by_role("heading", name=name)).locator("b")


def test_only_the_admin_token_opens_the_data(locked_page, port):
    assert [probe(port, f"/console/{name}") for name in DATA_ROUTES] == [401] * len(DATA_ROUTES)
    assert locked_page.request.post(f"http://127.0.0.1:{port}/console/items", data=["Tamper"]).status == 401
    log_in(locked_page, READER)
    expect(locked_page.get_by_text("That is not the admin token")).to_be_visible()
    expect(locked_page.locator(".product")).to_have_count(0)
    log_in(locked_page, ADMIN)
    expect(locked_page.locator(".product")).to_have_count(72)
    locked_page.reload()
    expect(locked_page.locator(".product")).to_have_count(72)


def test_session_window_interest_and_list_follow_the_clicks(page):
    for department in ("coffee", "camping"):
        for item_id in PRODUCTS[department][:4]:
            view(page, item_id)
        expect(page.locator("#shopper-state .interest b")).to_contain_text(department)
        best = page.locator("#shopper-list .entry").first
        expect(best).to_have_attribute("title", re.compile("|".join(PRODUCTS[department])))
    page.get_by_role("button", name="Add to cart").click()
    page.get_by_label("Search the shop").fill("<i>tent</i>")
    page.keyboard.press("Enter")
    expect(page.locator("#shopper-state .searches .chip")).to_have_text(["<i>tent</i>"])
    expect(page.locator("#shopper-state .session b")).to_have_text("10 events")
    assert set(page.locator("#shopper-state .window .chip").all_inner_texts()) == {
        *("view × 8", "cart × 1", "search × 1")
    }
    expect(page.locator('.product[title="Tamper"] b')).to_have_text(MARKUP)
    expect(page.locator("main img, main i")).to_have_count(0)
    expect(tile(page, "Live hit rate")).to_contain_text("%")
    expect(tile(page, "Median latency")).to_contain_text("s")

    page.get_by_role("button", name="Start as a new visitor").click()
    expect(page.locator("#shopper-state .session")).to_contain_text("No events")


def test_the_inspector_shows_any_visitor(page, store):
    store.send([{"user_id": "a&b=<c>", "item_id": "Tamper"}])
    page.get_by_role("link", name="Visitors").click()
    page.get_by_label("Visitor id").fill("a&b=<c>")
    page.keyboard.press("Enter")
    expect(page.locator("#visitor-state .recent .chip")).to_have_text([MARKUP])
    expect(page.locator("#visitor-list .entry")).to_have_count(10)


def test_models_show_the_served_version_and_chances_that_add_up(page, store):
    page.get_by_role("link", name="Models").click()
    version = (store.folder / "models" / "CURRENT").read_text().strip()
    expect(page.locator("#versions tbody tr")).to_contain_text([f"{version}serving12,000 events"])
    expect(page.locator(".cell").first).to_be_visible()
    titles = page.locator(".cell").evaluate_all("cells => cells.map(cell => cell.title)")
    states = page.locator(".heat .label").count()
    assert len(titles) == states**2
    first_row = [float(title.partition("%")[0]) for title in titles[:states]]
    assert sum(first_row) == pytest.approx(100, abs=0.05 * states)


def test_traffic_shows_a_backlog_and_then_its_dead_letters(page, store):
    page.get_by_role("link", name="Traffic").click()
    store.wait_for_value(store.lag, 0)  # the tile's 0 may be from before the last click
    expect(tile(page, "Lag")).to_have_text("0")
    store.stop(store.workers[0])
    store.send([b"no JSON"] * 3 + [{"user_id": "u", "item_id": "Rake"}] * 4)
    expect(tile(page, "Lag")).to_have_text("7")
    store.start_worker()
    expect(tile(page, "Dead letters")).to_have_text("3")
    expect(page.locator("#dead-letters b")).to_have_text(["3"])
    expect(tile(page, "Lag")).to_have_text("0")
    expect(page.locator("#lag-chart polyline")).to_be_visible()


def test_a_new_installation_says_what_it_lacks_and_a_lost_server_shows(browser, site):
    (port,) = free_ports(1)
    server = site.start_server(port)
    with browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.get_by_role("status")).to_have_text("No model yet")
        expect(page.locator("#products")).to_have_text("Load a catalogue or train a model")
        expect(page.locator("#shopper-list")).to_contain_text("No items yet")
        expect(tile(page, "Live hit rate")).not_to_contain_text("%")
        page.get_by_role("link", name="Models").click()
        expect(page.locator("#heat-map")).to_have_text("No model is being served")
        server.kill()
        expect(page.get_by_role("status")).to_have_text("Figures are out of date")
        expect(page.get_by_role("alert")).to_be_visible()
