"""The console's overview: what is broken comes first, with its cause."""

# ruff: noqa: F811

import re
import subprocess

from playwright.sync_api import expect

from console import add_customers, browser, button, card, event, ingest, lines, link, page, push  # noqa: F401
from postgres_shop import USERS, Shop
from servers.postgres import running


def line(page, title, name):
    return card(page, title).get_by_role("row").filter(has=page.get_by_role("rowheader", name=name))


def test_the_empty_page_has_a_command_that_reaches_this_server(page, ziplake):
    with ziplake.serving(ZIPLAKE_TOKEN="for-writing") as url:
        page.goto(url)
        page.get_by_label("Token").fill("for-writing")
        button(page, "Sign in").click()
        command = card(page, "No tables yet").locator("pre").inner_text()
        assert url in command and "for-writing" not in command

        environment = ziplake.environment | {"ZIPLAKE_TOKEN": "for-writing"}
        subprocess.run(["sh", "-c", command], env=environment, check=True)
        page.get_by_role("link", name="shop.users").click()
        expect(card(page, "Rows now")).to_contain_text("silver")


def test_a_parked_table_and_a_stopped_database_show_their_causes(page, ziplake):
    add_customers(ziplake)
    with running() as server:
        shop = Shop(server, ziplake)
        shop.sql(USERS, "INSERT INTO users VALUES (1, 'a', 1)", "CREATE TABLE keyless (note text)")
        with ziplake.serving("--config", shop.config()) as url:
            page.goto(url)
            source = line(page, "Sources", "shop")
            expect(source).to_contain_text(re.compile("1 parked.*keyless is parked: .*key"))
            expect(line(page, "Tables", "shop.users").locator(".state")).to_have_text("ok")

            with server.stopped():
                expect(source).to_contain_text(re.compile("failed.*refused.*It began to fail.*Next try"))
                worst = card(page, "Tables").locator("tbody tr").first
                expect(worst).to_contain_text(re.compile("shop.users.*failing.*Its source shop has failed"))
            expect(source.locator(".state")).to_have_text("1 parked")


def test_a_failing_job_shows_its_error_and_its_next_try(page, ziplake):
    add_customers(ziplake)
    ingest(ziplake, "shop.orders", [event("2025-01-01", id=1, total=5)], "--key", "id")
    before = set(ziplake.warehouse.rglob("*.parquet"))
    with ziplake.serving("--no-worker") as url:
        push(url, "shop.orders", [event("2025-01-02", id=1, total=6)])
    (lost,) = set(ziplake.warehouse.rglob("*.parquet")) - before
    content = lost.read_bytes()
    lost.unlink()

    with ziplake.serving() as url:
        page.goto(url)
        worst = card(page, "Tables").locator("tbody tr").first
        expect(worst).to_contain_text(re.compile(f"shop.orders.*failing.*has failed.*{lost.name}.*Next try"))
        expect(worst.locator("[data-label=Pending]")).to_have_text(re.compile(r"1 for \d+ s"))

        worst.get_by_role("link", name="shop.orders").click()
        failure = page.get_by_role("alert").filter(has_text="Next try")
        expect(failure).to_contain_text(lost.name)
        lost.write_bytes(content)
        expect(failure).to_have_count(0)


def test_no_worker_rejects_and_reordered_events_are_shown(page, ziplake):
    add_customers(ziplake)
    records = [event("2025-01-01", id=1), event("teaTime", id=2)]
    ingest(ziplake, "shop.picky", records, "--key", "id", "--on-error", "quarantine")
    stepped_back = [
        {"op": "u", "after": {"id": 1, "n": lsn}, "source": {"connector": "postgresql", "ts_ms": time, "lsn": lsn}}
        for lsn, time in [(1, 1_740_787_260_000), (2, 1_740_787_200_000)]
    ]
    result = ziplake.run("ingest", "shop.clock", "-", "--format", "debezium", "--key", "id", stdin=lines(stepped_back))
    assert result.returncode == 0, result

    with ziplake.serving("--no-worker") as url:
        page.goto(url)
        expect(page.get_by_role("status").filter(has_text="No worker is running.")).to_be_visible()
        expect(line(page, "Tables", "shop.clock")).to_contain_text("1 event in the order of the source's log")

        # The push moves this table to the top of the list, which must not take the focus from its link.
        names = card(page, "Tables").get_by_role("rowheader")
        expect(names).to_have_text(["shop.picky", "shop.clock", "shop.customers"])
        page.get_by_role("link", name="shop.customers").focus()
        push(url, "shop.customers", [event("2025-05-01", id=3)])
        expect(names).to_have_text(["shop.customers", "shop.picky", "shop.clock"])
        expect(line(page, "Tables", "shop.customers")).to_contain_text("No worker is running to zip its 1 event")
        expect(page.get_by_role("link", name="shop.customers")).to_be_focused()

        line(page, "Tables", "shop.picky").get_by_role("link", name="See the rejects").click()
        expect(card(page, "Result")).to_contain_text("teaTime")


def test_500_tables_are_searched_and_paged_without_a_request_each(page, ziplake):
    inserts = [
        {"database": "app", "table": f"t{number:03}", "type": "insert", "ts": 1_740_787_200, "data": {"id": 1}}
        for number in range(500)
    ]
    result = ziplake.run("ingest", "many.*", "-", "--format", "maxwell", "--key", "id", stdin=lines(inserts))
    assert result.returncode == 0, result

    with ziplake.serving("--no-worker") as url:
        push(url, "many.t499", [event("2025-05-01", id=2)])
        asked = set()
        page.on("request", lambda request: "/api/" in request.url and asked.add(request.url))
        page.goto(url)
        tables = card(page, "Tables")
        names = tables.get_by_role("rowheader")
        expect(tables).to_contain_text("1\N{EN DASH}100 of 500")
        expect(names.first).to_have_text("many.t499")
        button(tables, "Next").click()
        expect(names.first).to_have_text("many.t099")

        page.keyboard.press("/")
        page.keyboard.type("T42")
        expect(names).to_have_text([f"many.t42{digit}" for digit in range(10)])
        page.reload()
        expect(names).to_have_count(10)
        page.goto(link(url, show="problems"))
        expect(names).to_have_text(["many.t499"])
        assert asked == {f"{url}/api/v1/session", f"{url}/api/v1/overview"}
