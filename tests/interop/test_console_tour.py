"""From the overview to one row's history, on a small shop. `UPDATE_DOCS=1` also takes the manual's pictures anew."""

# ruff: noqa: F811

import os
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import expect

from console import browser, card, enter, event, ingest, page  # noqa: F401
from postgres_shop import Shop
from servers.postgres import running

DOCS = Path(__file__).parents[2] / "docs/images"
CITIES = ["Lisbon", "Porto", "Berlin", "Oslo", "Lyon", "Turin", "Ghent", "Graz"]


def add_accounts(ziplake):
    """Half a year of made-up accounts. Number 42 has a late event and a delete."""
    chance, start = random.Random(1), datetime(2025, 1, 1, tzinfo=UTC)
    lisbon, berlin = {"city": "Lisbon", "country": "PT"}, {"city": "Berlin", "country": "DE"}
    rows = [
        event("2025-01-06T09:14:00Z", id=42, name="Account 42", tier="trial", address=lisbon, credit_limit=500),
        event("2025-02-03T16:40:00Z", id=42, tier="silver", credit_limit=2000),
        event("2025-04-22T08:30:00Z", id=42, tier="gold", credit_limit=7500),
        event("2025-05-20T10:00:00Z", "delete", id=42),
        event("2025-06-02T14:52:00Z", id=42, name="Account 42 AG", tier="gold", address=berlin, credit_limit=9000),
    ]
    for _ in range(6000):
        key, time = chance.randrange(100, 2100), start + timedelta(seconds=chance.randrange(180 * 86_400))
        values = {"tier": chance.choice(["trial", "silver", "gold"]), "address": {"city": chance.choice(CITIES)}}
        rows.append(event(time.isoformat(), id=key, name=f"Account {key}", **values, credit_limit=key * 5))
    ingest(ziplake, "crm.accounts", rows, "--key", "id", "--timezone", "Europe/Berlin")
    ingest(ziplake, "crm.accounts", [event("2025-03-17T11:05:00Z", id=42, address=berlin)])


def picture(page, name):
    if os.environ.get("UPDATE_DOCS"):
        page.screenshot(path=DOCS / name, full_page=True)


def test_from_the_overview_to_a_rows_history(page, ziplake):
    add_accounts(ziplake)
    leads = [event("2025-01-01", id=1), event("2025-01-02", id=None)]
    ingest(ziplake, "crm.leads", leads, "--key", "id", "--on-error", "quarantine")
    with running() as server:
        shop = Shop(server, ziplake)
        shop.sql("CREATE TABLE audit (note text)")
        for table, size in [("orders", 1800), ("prices", 420), ("products", 140)]:
            shop.sql(
                f"CREATE TABLE {table} (id int PRIMARY KEY)", f"INSERT INTO {table} SELECT generate_series(1, {size})"
            )

        with ziplake.serving("--config", shop.config()) as url:
            page.set_viewport_size({"width": 1280, "height": 600})
            page.goto(url)
            expect(card(page, "Sources")).to_contain_text(re.compile("1 parked.*audit is parked"))
            expect(card(page, "Tables")).to_contain_text(re.compile("crm.leads.*1,800.*420.*140"))
            picture(page, "console-overview.png")

            page.set_viewport_size({"width": 1280, "height": 900})
            page.get_by_role("link", name="crm.accounts").click()
            page.get_by_label("Column").select_option("name")
            page.get_by_label("Operator").select_option("contains")
            enter(page, "Value", "42 ag")
            expect(page.locator(".grid tbody tr")).to_have_count(1)
            page.get_by_role("link", name="42").click()
            expect(page.locator(".verdict")).to_have_text("Now: version 5 of 5.")
            enter(page, "As of", "2025-04-01")
            expect(page.locator(".verdict")).to_have_text("As of 2025-04-01: version 3 of 5.")
            picked = card(page, "Changes").locator("[aria-current]")
            expect(picked).to_contain_text(re.compile(r"2025-03-17 12:05:00 \+01:00late.*address.cityLisbon → Berlin"))
            picture(page, "console.png")
