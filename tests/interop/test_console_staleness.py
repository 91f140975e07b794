"""The console is never stale without saying so: stopped and hung servers, proxies, and slow or failed requests."""

# ruff: noqa: F811

import os
import re
import signal
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from console import Gateway, add_customers, browser, button, card, enter, event, ingest, link, page, push  # noqa: F401


@pytest.fixture(autouse=True)
def customers(ziplake):
    add_customers(ziplake)


def expect_banner(page, reason):
    expect(page.locator(".banner")).to_have_text(
        re.compile(rf"{re.escape(reason)} The figures below are from \d+ s ago")
    )
    expect(page.locator(".connection")).to_have_text("Not connected")


def expect_no_banner(page):
    expect(page.locator(".banner")).to_have_count(0)
    expect(page.locator(".connection")).to_have_text("Connected")


def test_a_hung_and_then_stopped_server_gets_plain_words_and_an_age(page, ziplake):
    with ziplake.serving() as url:
        page.goto(url)
        expect(page.get_by_role("link", name="shop.customers")).to_be_visible()
        os.kill(ziplake.pid, signal.SIGSTOP)
        expect_banner(page, "The server is not answering.")
        os.kill(ziplake.pid, signal.SIGCONT)
        expect_no_banner(page)
    expect_banner(page, "The server cannot be reached.")
    expect(page.get_by_role("link", name="shop.customers")).to_be_visible()


def test_a_proxys_502_is_named_and_the_page_recovers(page, ziplake):
    with ziplake.serving() as url, Gateway(url) as gateway:
        page.goto(link(gateway.endpoint, table="shop.customers", key=2))
        expect(page.locator(".verdict")).to_have_text("Now: version 1 of 1.")
        os.kill(ziplake.pid, signal.SIGKILL)
        expect_banner(page, "A proxy cannot reach the server (HTTP 502).")

        ingest(ziplake, "shop.customers", [event("2025-06-01", id=2, tier="gold")])
        with ziplake.serving() as restarted:
            gateway.target = urlsplit(restarted).port
            expect(page.locator(".verdict")).to_have_text("Now: version 2 of 2.")
            expect_no_banner(page)


def test_a_proxy_that_hangs_is_noticed(page, ziplake):
    with ziplake.serving() as url, Gateway(url) as gateway:
        page.goto(link(gateway.endpoint, table="shop.customers", view="upkeep"))
        expect(card(page, "Partitions")).to_be_visible()
        with gateway.holding(lambda request: True):
            expect_banner(page, "The server is not answering.")
        expect_no_banner(page)


def test_a_slow_lookup_never_shows_the_previous_key(page, ziplake):
    with ziplake.serving() as url, Gateway(url) as gateway:
        page.goto(link(gateway.endpoint, table="shop.customers", key=1))
        expect(card(page, "Row")).to_contain_text("Anna")
        with gateway.holding(lambda request: "key=2" in request.query):
            enter(page, "id", "2")
            expect(page.locator(".banner")).to_contain_text("The server is slow to answer.")
            assert "Loading" in page.locator("main").inner_text()
            assert "Ann" not in page.locator("main").inner_text()
        expect(card(page, "Row")).to_contain_text("Bo")
        expect_no_banner(page)


def test_a_failed_request_never_shows_the_previous_table(page, ziplake):
    ingest(ziplake, "shop.orders", [event("2025-01-01", number=1)], "--key", "number")
    with ziplake.serving() as url, Gateway(url) as gateway:
        page.goto(link(gateway.endpoint, table="shop.orders", view="upkeep"))
        expect(card(page, "Advice")).to_contain_text("number")
        gateway.fault = lambda request: "busy" if request.path.endswith("/advice") else None
        page.goto(link(gateway.endpoint, table="shop.customers", view="upkeep"))
        expect(card(page, "Advice")).to_have_text("AdviceA proxy cannot reach the server (HTTP 503).")

        ziplake("drop", "shop.customers")
        expect(page.locator("main").get_by_role("alert")).to_contain_text("shop.customers")
        expect(card(page, "Partitions")).to_have_count(0)


def test_the_overview_says_when_the_server_cannot_read_its_catalog(page, ziplake):
    with ziplake.serving("--no-worker") as url, closing(sqlite3.connect(ziplake.warehouse / "catalog.db")) as catalog:
        page.goto(url)
        expect(page.get_by_role("link", name="shop.customers")).to_be_visible()
        catalog.executescript("ALTER TABLE iceberg_tables RENAME TO misplaced")
        notice = page.get_by_role("alert")
        expect(notice).to_contain_text(re.compile(r"These figures are from \d+ s ago. The server cannot read them"))
        catalog.executescript("ALTER TABLE misplaced RENAME TO iceberg_tables")
        expect(notice).to_have_count(0)


def test_rows_say_when_their_table_has_moved_on(page, ziplake):
    with ziplake.serving("--no-worker") as url:
        page.goto(link(url, table="shop.customers"))
        rows = card(page, "Rows now")
        expect(rows).to_contain_text("Bo")
        expect(rows.get_by_role("status")).to_have_count(0)
        push(url, "shop.customers", [event("2025-06-01", id=3, name="Cy")])
        expect(rows.get_by_role("status")).to_have_text("The table has had a commit since these rows were read.")
        button(rows, "Refresh").click()
        expect(rows).to_contain_text("Cy")
