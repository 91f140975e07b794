"""Finding a row in the console: browsing, filters, and the SQL page."""

# ruff: noqa: F811

import csv
import re

import pytest
from playwright.sync_api import expect

from console import HUGE, MARKUP, add_customers, browser, button, card, enter, event, ingest, link, page  # noqa: F401
from driver import Ziplake

ODD_NAME = 'say "<b>x</b>"'
ODD_TEXT = "o'clock' OR 1=1 -- 100%\\"
ODD_KEY = f"a&b=#/+ {MARKUP}"
DECIMAL = "12345678901234567890.123456789"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    ziplake = Ziplake(tmp_path_factory.mktemp("rows"))
    add_customers(ziplake)
    columns = "id bigint, price decimal(38,9), labels map<string,string>"
    ziplake("create", "shop.items", "--key", "id", "--columns", columns)
    items = [event("2025-01-01", id=n, price=n, place={"zip": f"{n:05}"}, tags=[f"tag{n}"]) for n in range(1, 251)]
    odd = event("2025-01-01", id=HUGE, price=DECIMAL, labels={"colour": "teal"}, **{ODD_NAME: ODD_TEXT})
    ingest(ziplake, "shop.items", [*items, odd])
    ingest(ziplake, "shop.odd", [event("2025-01-01", code=ODD_KEY, part=7, note=MARKUP)], "--key", "code,part")
    typed = {"day": "2025-01-01", "moment": "2025-01-01T00:00:00.000001Z", "digest": "c0de", "rate": "1.50", "text": ""}
    columns = "day date, moment timestamptz, digest binary, rate decimal(5,2), text string, n int"
    ziplake("create", "My-Shop.Keys$1", "--key", ",".join(typed), "--columns", columns, "--timezone", "Asia/Shanghai")
    ingest(ziplake, "My-Shop.Keys$1", [event("2025-01-01", **typed, n=1)])
    with ziplake.serving() as url:
        yield url


def keys(page):
    return page.locator(".grid a.key")


def add_filter(page, column, operator, value=None):
    page.get_by_label("Column").select_option(column)
    page.get_by_label("Operator").select_option(operator)
    if value is not None:
        page.get_by_label("Value").fill(value)
    button(page, "Filter").click()


def run(page, query):
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Control+Enter")


def test_rows_are_browsed_at_any_time_and_lead_to_their_history(page, url):
    page.goto(link(url, table="shop.customers"))
    expect(keys(page)).to_have_text(["1", "2"])
    enter(page, "As of", "2025-03-15")
    expect(keys(page)).to_have_text(["2"])
    button(page, "All versions").click()
    expect(keys(page)).to_have_count(4)
    page.go_back()

    enter(page, "As of", "2025-02-15")
    add_filter(page, "tier", "=", "gold")
    expect(keys(page)).to_have_text(["1"])
    page.reload()
    keys(page).click()
    expect(page.locator(".verdict")).to_have_text("As of 2025-02-15: version 2 of 3.")


def test_rows_are_paged_and_sorted(page, url):
    page.goto(link(url, table="shop.items"))
    for first in ["101", "201"]:
        button(page, "Next").click()
        expect(keys(page).first).to_have_text(first)
    expect(keys(page)).to_have_count(51)
    expect(button(page, "Next")).to_be_disabled()

    button(page, "price").click()
    expect(keys(page).first).to_have_text("1")
    page.get_by_role("button", name="price").click()
    expect(keys(page).first).to_have_text(str(HUGE))
    expect(page.locator(".grid")).to_contain_text(DECIMAL)
    page.get_by_role("link", name="Open in SQL").click()
    expect(card(page, "Result")).to_contain_text("251 rows")


def test_any_column_can_be_filtered_and_the_input_stays_text(page, url):
    page.goto(link(url, table="shop.items"))
    for column, operator, value, found in [
        ("id", "=", str(HUGE), [HUGE]),
        ("price", "≤", "2", [1, 2]),
        ("place.zip", "=", "00042", [42]),
        ("place", "is null", None, [HUGE]),
        ("tags", "contains", "TAG250", [250]),
        ("labels", "contains", "teal", [HUGE]),
        (ODD_NAME, "=", ODD_TEXT, [HUGE]),
        (ODD_NAME, "contains", "%\\", [HUGE]),
    ]:
        add_filter(page, column, operator, value)
        expect(keys(page)).to_have_text([str(key) for key in found])
        page.get_by_role("button", name="Remove the filter").click()
        expect(keys(page)).to_have_count(100)

    add_filter(page, "id", "=", "teatime")
    expect(page.get_by_role("alert")).to_contain_text("not a bigint")
    expect(keys(page)).to_have_count(0)


def test_keys_and_values_stay_text(page, url):
    page.goto(link(url, table="shop.odd"))
    page.get_by_role("link", name=ODD_KEY).click()
    expect(page.locator(".verdict")).to_have_text("Now: version 1 of 1.")
    expect(page.get_by_label("code", exact=True)).to_have_value(ODD_KEY)
    for title in ["Timeline", "Changes", "Row"]:
        expect(card(page, title)).to_contain_text(MARKUP)
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_key_of_any_type_leads_to_its_history(page, url):
    page.goto(link(url, table="My-Shop.Keys$1"))
    expect(keys(page)).to_have_text(["2025-01-01", "2025-01-01 08:00:00.000001 +08:00", "c0de", "1.50", '""'])
    keys(page).first.click()
    expect(page.locator(".verdict")).to_have_text("Now: version 1 of 1.")


def test_a_query_has_a_grid_charts_and_a_link(page, url):
    page.goto(link(url, view="sql"))
    run(page, "SELECT tier, count(*) AS n FROM shop.customers__history GROUP BY tier ORDER BY tier")
    expect(page.locator(".grid td")).to_have_text(["basic", "2", "gold", "2"])
    run(page, "SELECT valid_from, count(*) AS n FROM shop.customers__history GROUP BY 1 ORDER BY 1")
    expect(page.locator(".grid tbody tr")).to_have_count(3)

    button(page, "Bars").click()
    page.reload()
    bars = page.locator(".bars .fill")
    expect(bars).to_have_count(3)
    assert bars.nth(0).bounding_box()["width"] == pytest.approx(2 * bars.nth(1).bounding_box()["width"], abs=1)
    button(page, "Line").click()
    expect(page.locator(".point").first).to_have_attribute("title", "2025-01-01 00:00:00 +00:00: 2")
    assert page.locator(".point").nth(0).bounding_box()["y"] < page.locator(".point").nth(1).bounding_box()["y"]


def test_an_empty_result_has_its_columns_and_an_error_its_place(page, url):
    page.goto(link(url, view="sql", query="SELECT name, id FROM shop.customers WHERE id < 0"))
    expect(page.get_by_role("columnheader")).to_have_text(["namestring", "idbigint"])
    run(page, "SELECT id,\n  nope FROM shop.customers")
    expect(page.get_by_role("alert")).to_contain_text('no column "nope"')
    assert page.get_by_role("alert").locator("pre").inner_text() == "line 2:   nope FROM shop.customers\n          ^"
    expect(card(page, "Result")).to_have_count(0)


def download(page):
    with page.expect_download() as started:
        button(page, "Download CSV").click()
    with started.value.path().open(newline="") as file:
        return started.value.suggested_filename, list(csv.reader(file))


def test_a_download_keeps_digits_and_guards_formulas(page, url):
    query = f"""SELECT id, price, -5 AS "=n", ' =1+1' AS f, 'a,"b"\n]}}' AS t FROM shop.items WHERE id = {HUGE}"""
    page.goto(link(url, view="sql", query=query))
    rows = [["id", "price", "'=n", "f", "t"], [str(HUGE), DECIMAL, "-5", "' =1+1", 'a,"b"\n]}']]
    assert download(page) == ("result.csv", rows)


def test_a_large_result_is_cut_and_says_so(page, url):
    query = """SELECT value AS n, '"}},' AS text FROM generate_series(1, {})"""
    page.goto(link(url, view="sql", query=query.format(10_000)))
    expect(page.locator(".verdict")).to_have_text(re.compile("^10,000 rows"))

    run(page, query.format(10**12))
    expect(card(page, "Result")).to_contain_text("The result has more than these 10,000 rows")
    name, rows = download(page)
    assert (name, len(rows), rows[-1]) == ("result-first-10000-rows.csv", 10_001, ["10000", '"},'])


def test_a_query_can_be_cancelled(page, url):
    page.goto(link(url, view="sql"))
    with page.expect_request("**/api/v1/sql?*"):
        run(page, "SELECT max(value % 7) FROM generate_series(1, 1000000000000)")
    with page.expect_event("requestfailed"):
        button(page, "Cancel").click()
    expect(page.get_by_text("The query was cancelled.")).to_be_visible()
