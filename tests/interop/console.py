"""Chromium, data and a proxy for the console's tests. Import `browser` and `page` into a test module."""

import json
import shutil
from contextlib import contextmanager
from threading import Event
from urllib.parse import urlencode, urlsplit

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from servers.proxy import Handler, Proxy

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
# The first integer that a double cannot hold.
HUGE = 9007199254740993
DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 375, "height": 740}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--disable-sync"])


@pytest.fixture
def page(browser):
    """A page on which no script fails, nothing is blocked, and nothing is fetched from elsewhere.

    Its zone is none of the tables', so that a time in the wrong zone shows.
    """
    page, faults = browser.new_page(viewport=DESKTOP, timezone_id="America/Denver"), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def link(url, **route):
    return f"{url}/#{urlencode(route, doseq=True)}"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def enter(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")


def event(time, op="upsert", /, **values):
    return {**values, "_event_op": op, "_event_time": time if "T" in time else f"{time}T00:00:00Z"}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def ingest(ziplake, table, rows, *options):
    result = ziplake.run("ingest", table, "-", "--format", "jsonl", *options, stdin=lines(rows))
    assert result.returncode == 0, result.stderr.decode()


def push(url, table, rows, **parameters):
    reply = requests.post(f"{url}/api/v1/tables/{table}/events", params=parameters, data=lines(rows), timeout=300)
    assert reply.ok, reply.text


def add_customers(ziplake):
    rows = [
        event("2025-01-01", id=1, name="Ann", tier="basic"),
        event("2025-02-01", id=1, name="Ann", tier="gold"),
        event("2025-03-01", "delete", id=1),
        event("2025-04-01", id=1, name="Anna", tier="gold"),
        event("2025-01-01", id=2, name="Bo", tier="basic"),
    ]
    ingest(ziplake, "shop.customers", rows, "--key", "id")


class GatewayHandler(Handler):
    def relay(self):
        try:
            super().relay()
        except ConnectionRefusedError:
            self.send_error(502)

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass


class Gateway(Proxy):
    """A reverse proxy, which answers 502 with a page of its own while the server is down."""

    def __init__(self, url):
        super().__init__(urlsplit(url).port)
        self.RequestHandlerClass = GatewayHandler

    @contextmanager
    def holding(self, is_held):
        """Such requests hang until the block ends. It gives those that have come."""
        released, held = Event(), []

        def hold(request):
            if is_held(request):
                held.append(request)
                released.wait()

        self.fault = hold
        try:
            yield held
        finally:
            self.fault = lambda request: None
            released.set()
