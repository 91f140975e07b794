"""The console, in headless Chromium. `UPDATE_DOCS=1` also takes docs/console.png anew."""

import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("ZIPLAKE", ROOT / "target/debug/ziplake")).resolve()
MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
HUGE = 9007199254740993

expect.set_options(timeout=60_000)


class Warehouse:
    def __init__(self, folder):
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("ZIPLAKE_")}
        self.environment["ZIPLAKE_WAREHOUSE"] = str(folder / "warehouse")

    def run(self, *args, stdin=None):
        done = subprocess.run([BINARY, *args], input=stdin, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ingest(self, table, rows, *options):
        self.run("ingest", table, "-", "--format", "jsonl", *options, stdin=lines(rows))

    @contextmanager
    def serve(self, **tokens):
        command = [BINARY, "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=self.environment | tokens, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server.stdout.readline().split()[-1]
            finally:
                server.terminate()
        assert server.returncode == 0


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def event(day, op="upsert", **values):
    return {**values, "_event_op": op, "_event_time": day if "T" in day else f"{day}T00:00:00Z"}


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
    """A page on which no script fails, nothing is blocked, and nothing is fetched from elsewhere."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 1090}, device_scale_factor=1.5), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path)


@pytest.fixture
def customers(warehouse):
    rows = [
        event("2025-01-01", id=1, name="Ann", tier="basic"),
        event("2025-02-01", id=1, name="Ann", tier="gold"),
        event("2025-03-01", "delete", id=1),
        event("2025-04-01", id=1, name=MARKUP, tier="gold"),
        event("2025-01-01", id=HUGE, name="Huge", tier=None),
    ]
    warehouse.ingest("shop.customers", rows, "--key", "id")
    return warehouse


def test_a_history_marks_its_changes_and_a_time_can_be_picked(page, customers):
    with customers.serve() as url:
        page.goto(url)
        page.get_by_label("id", exact=True).fill("1")
        page.get_by_role("button", name="Show").click()
        verdict = page.locator("#verdict")
        expect(verdict).to_have_text("Now: version 3 of 3.")
        expect(page.locator("#versions mark")).to_have_text([MARKUP, "gold"])

        for time, text in [("2025-02-15", "version 2 of 3"), ("2025-03-15", "no row"), ("teatime", "teatime")]:
            page.get_by_label("as of").fill(time)
            page.keyboard.press("Enter")
            expect(verdict).to_contain_text(text)
        page.get_by_role("slider").click(position={"x": 40, "y": 10})
        expect(verdict).to_contain_text("version 1 of 3")
        page.reload()
        expect(page.locator("#versions .picked")).to_contain_text("basic")


def test_values_stay_text_and_keep_their_digits(page, customers):
    customers.ingest("shop.odd", [event("2025-01-01", **{"<b>code</b>": MARKUP, "note": MARKUP})], "--key", "note")
    with customers.serve() as url:
        page.goto(url)
        page.get_by_role("button", name=str(HUGE)).click()
        expect(page.locator("#versions")).to_contain_text("Huge")
        page.get_by_role("link", name="odd").click()
        page.get_by_role("button", name=MARKUP).click()
        expect(page.locator("#versions td.value")).to_have_text(MARKUP)
        expect(page.locator("#timeline")).to_contain_text(MARKUP)
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("window.ran") is None


def test_the_console_asks_for_a_token(page, customers):
    with customers.serve(ZIPLAKE_READ_TOKEN="for-reading") as url:
        page.goto(url)
        page.get_by_label("token").fill("a-guess")
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text("wrong")
        page.get_by_label("token").fill("for-reading")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="shop.customers")).to_be_visible()


def test_an_empty_warehouse_shows_its_first_table_when_it_comes(page, warehouse):
    with warehouse.serve() as url:
        page.goto(url)
        expect(page.get_by_text("No tables yet")).to_be_visible()
        warehouse.ingest("stock", [event("2025-01-01", shop="a", item=1, n=5)], "--key", "shop,item", "--grain", "day")
        page.get_by_role("button", name="a, 1").click()
        expect(page.locator("#verdict")).to_have_text("Now: version 1 of 1.")


def half_a_year():
    """A month of events at a time, for 6,000 made-up customers."""
    chance, start = random.Random(1), datetime(2025, 1, 1, tzinfo=UTC)
    cities = ["Lisbon", "Porto", "Berlin", "Oslo", "Lyon", "Turin", "Ghent", "Graz"]
    story = [
        event("2025-01-06T09:14:00Z", id=42, name="Mara Lind", tier="trial", city="Lisbon", credit_limit=500),
        event("2025-02-03T16:40:00Z", id=42, tier="silver", credit_limit=2000),
        event("2025-03-17T11:05:00Z", id=42, city="Berlin"),
        event("2025-04-22T08:30:00Z", id=42, tier="gold", credit_limit=7500),
        event("2025-06-02T14:52:00Z", id=42, name="Mara Okafor", city="Oslo"),
    ]
    for month in range(6):
        rows = [row for row in story if int(row["_event_time"][5:7]) == month + 1]
        for key in chance.sample(range(100, 6100), 3000):
            time = (start + timedelta(days=30 * month + 30 * chance.random())).strftime("%Y-%m-%dT%H:%M:%SZ")
            values = {"tier": chance.choice(["trial", "silver", "gold"]), "city": chance.choice(cities)}
            rows.append(event(time, id=key, name=f"Customer {key}", **values, credit_limit=chance.randrange(9000)))
        yield rows


def test_partitions_jobs_and_advice(page, warehouse):
    small = ["--set", "write.target-file-size-bytes=16384"]
    columns = "id bigint, name string, tier string, city string, credit_limit int"
    warehouse.run("create", "shop.customers", "--key", "id", "--columns", columns, *small)
    for table in ["shop.orders", "shop.prices", "shop.products", "finance.accounts", "finance.rates"]:
        warehouse.run("create", table, "--key", "id", "--columns", "id bigint, value string")
    for _ in range(24):
        warehouse.run("scan", "shop.customers", "--where", "city = 'Oslo'", "--select", "id")
    with warehouse.serve() as url:
        table = f"{url}/api/v1/tables/shop.customers"
        page.goto(f"{url}/#table=shop.customers&key=42&at=2025-04-01")
        for rows in half_a_year():
            requests.post(f"{table}/events", data=lines(rows)).raise_for_status()
            warehouse.run("wait", "shop.customers", "--until", rows[-1]["_event_time"][:8] + "02")
        page.reload()
        expect(page.locator("#verdict")).to_have_text("As of 2025-04-01: version 3 of 5.")
        expect(page.locator("#jobs")).to_contain_text("zip")
        expect(page.locator("#advice")).to_contain_text("city")
        expect(page.locator("#jobs .due")).to_have_count(0)
        status = requests.get(table).json()
        expect(page.locator("#partitions .meter")).to_have_count(len(status["partitions"]))
        expect(page.locator("#partitions tbody tr").first).to_contain_text("open")
        if os.environ.get("UPDATE_DOCS"):
            page.screenshot(path=ROOT / "docs/console.png")

        page.get_by_role("button", name="Log", exact=True).click()
        expect(page.locator("#partitions .meter")).to_have_count(len(status["log_partitions"]))
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#advice")).to_contain_text("Applied")
        loaded = requests.get(f"{url}/iceberg/v1/namespaces/shop/tables/customers").json()
        assert loaded["metadata"]["properties"]["ziplake.sort"] == "city"
