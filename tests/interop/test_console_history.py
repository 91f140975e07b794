"""A key's history in the console: changes, deletes, late events, paging, zoom, and times."""

# ruff: noqa: F811

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from console import add_customers, browser, button, card, enter, event, ingest, link, page, push  # noqa: F401
from driver import Ziplake

TOMORROW = datetime.now(UTC) + timedelta(days=1)
LONG = "many words " * 300


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    ziplake = Ziplake(tmp_path_factory.mktemp("history"))
    add_customers(ziplake)

    first = event("2025-01-01", id=1, home={"city": "Oslo", "geo": {"x": 1, "y": 2}}, tags=["a", "b"], tier="free")
    moved = event("2025-03-01", id=1, home={"city": "Oslo", "geo": {"x": 1, "y": 3}}, tags=["new", "a", "b"])
    ingest(ziplake, "shop.nested", [first, moved], "--key", "id")
    ingest(ziplake, "shop.nested", [event("2025-02-01", id=1, tier="gold")])

    days = [event("2025-03-01T16:30:00Z", id=1, tier="gold"), event("2025-03-05", "delete", id=1)]
    rules = ["--key", "id", "--timezone", "Asia/Shanghai"]
    ingest(
        ziplake, "shop.daily", days, *rules, "--grain", "day", "--on-delete", "flag", "--valid-columns", "since,till"
    )
    instants = [event(f"2025-03-01T20:00:00.12345{n}Z", id=1, step=n) for n in (5, 6, 7)]
    ingest(ziplake, "shop.shanghai", instants, *rules)
    prices = [event("2025-01-01", id=1, price="today's"), event(TOMORROW.isoformat(), id=1, price="tomorrow's")]
    ingest(ziplake, "shop.prices", [*prices, event(TOMORROW.isoformat(), id=2, price="later")], "--key", "id")

    start = datetime(2025, 1, 1, tzinfo=UTC)
    ticks = [event((start + timedelta(hours=n)).isoformat(), id=1, tick=n + 1) for n in range(5000)]
    ingest(ziplake, "shop.busy", ticks, "--key", "id")
    wide = [
        event(
            f"2025-0{month}-01", id=1, note=f"{LONG}in month {month}", **{f"amount_{n:02}": amount for n in range(78)}
        )
        for month, amount in [(1, 1.5), (2, 1234567.89)]
    ]
    ingest(ziplake, "shop.wide", wide, "--key", "id")
    with ziplake.serving() as url:
        yield url


def verdict(page):
    return page.locator(".verdict")


def entries(page):
    return card(page, "Changes").get_by_role("listitem")


def drag(page, target, start, end):
    """From one share of the target's width to another, without letting go."""
    box = target.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 10, steps=3)


def test_each_version_says_what_changed_and_a_late_one_is_marked(page, url):
    page.goto(link(url, table="shop.nested", key=1))
    newest, late, first = (entries(page).nth(index) for index in range(3))
    expect(newest.locator("dt")).to_have_text(["home.geo.y", "tags[0]"])
    expect(newest.locator("dd")).to_have_text(["2 → 3", "new"])
    expect(late.locator("dl")).to_have_text("tierfree → gold")
    expect(late.locator(".badge")).to_have_text(["late"])
    expect(first.locator(".badge")).to_have_text(["first version"])
    expect(newest.locator(".badge")).to_have_count(0)
    expect(page.locator(".timeline .lane-name")).to_contain_text(["home.city", "home.geo.x", "home.geo.y", "tags"])

    enter(page, "Known at", "2025-01-01")
    expect(page.get_by_text("The key 1 has no version as known at 2025-01-01.")).to_be_visible()


def test_a_delete_is_named_at_its_own_date(page, url):
    page.goto(link(url, table="shop.customers", key=1, at="2025-03-15"))
    expect(verdict(page)).to_have_text("As of 2025-03-15: no row. It was deleted at 2025-03-01 00:00:00 +00:00.")
    headings = ["04-01 00:00:00 +00:00inserted again", "03-01 00:00:00 +00:00deleted", "02-01", "01-01"]
    expect(entries(page).locator("header")).to_contain_text(headings)

    page.goto(link(url, table="shop.daily", key=1))
    expect(verdict(page)).to_have_text("Now: version 2 of 2, which marks the row as deleted.")
    expect(entries(page).locator("header")).to_have_text(["2025-03-05deleted", "2025-03-02first version"])
    expect(card(page, "Changes")).to_contain_text("Days in Asia/Shanghai")


def test_a_shown_time_typed_as_of_gives_that_very_version(page, url):
    page.goto(link(url, table="shop.shanghai", key=1))
    times = entries(page).locator("button.time")
    expect(times).to_have_text([f"2025-03-02 04:00:00.12345{n} +08:00" for n in (7, 6, 5)])
    for number, time in zip((3, 2, 1), times.all_inner_texts(), strict=True):
        enter(page, "As of", time)
        expect(verdict(page)).to_have_text(f"As of {time}: version {number} of 3.")
    enter(page, "As of", "2025-03-02 04:00:00.123456")
    expect(verdict(page)).to_have_text("As of 2025-03-02 04:00:00.123456 +08:00: version 2 of 3.")

    page.get_by_role("link", name="Rows").click()
    expect(page.locator(".grid td").nth(1)).to_have_text("6")
    page.go_back()
    enter(page, "As of", "teatime")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    expect(verdict(page)).to_have_count(0)


def test_now_is_not_a_version_that_starts_tomorrow(page, url):
    # It is the server's clock that counts.
    page.clock.set_system_time(TOMORROW + timedelta(days=1))
    page.goto(link(url, table="shop.prices", key=1))
    expect(verdict(page)).to_have_text("Now: version 1 of 2.")
    expect(card(page, "Row")).to_contain_text("today's")
    expect(entries(page).first).to_contain_text("in the future")
    enter(page, "id", "2")
    expect(verdict(page)).to_contain_text("Now: no row yet.")

    page.goto(link(url, table="shop.prices"))
    expect(page.locator(".grid tbody tr")).to_have_text([re.compile("today's")])
    page.goto(link(url, view="sql", query="SELECT price FROM shop.prices"))
    expect(page.locator(".grid td")).to_have_text(["today's"])


def test_thousands_of_versions_are_paged(page, url):
    page.goto(link(url, table="shop.busy", key=1))
    expect(verdict(page)).to_have_text("Now: version 5,000 of 5,000.")
    newest = entries(page).first.locator("dd")
    for step, change in [("Older", "4899 → 4900"), ("Oldest", "99 → 100"), ("Newer", "199 → 200")]:
        button(page, step).click()
        expect(newest).to_have_text(change)
    # The first of a page is compared with the last of the page before.
    expect(entries(page).last.locator("dd")).to_have_text("100 → 101")
    page.locator(".bins > div").nth(60).click()
    expect(newest).to_have_text(re.compile(r"→ 26\d\d"))

    enter(page, "As of", "2025-02-01 00:30")
    expect(verdict(page)).to_contain_text("version 745 of 5,000")
    expect(card(page, "Changes").locator("[aria-current] dd")).to_have_text("744 → 745")
    expect(card(page, "Changes").locator("[aria-current]")).to_be_in_viewport()


def test_the_timeline_zooms_and_picks_by_pointer_and_keyboard(page, url):
    page.goto(link(url, table="shop.busy", key=1, offset=0))
    versions = page.locator(".lane").first.locator(".span")
    expect(versions).to_have_count(100)
    drag(page, page.locator(".timeline .axis"), 0.105, 0.195)
    page.mouse.up()
    expect(versions).to_have_text([str(number) for number in range(11, 21)])
    page.reload()
    versions.nth(4).click()
    expect(verdict(page)).to_contain_text("version 15 of")

    for key, number in [("ArrowRight", 16), ("ArrowLeft", 15), ("End", 100), ("Home", 1)]:
        page.keyboard.press(key)
        expect(verdict(page)).to_contain_text(f"version {number} of")
    page.keyboard.press("+")
    expect(versions).to_have_count(5)
    button(page, "Fit").click()
    expect(versions).to_have_count(100)


def test_80_columns_and_long_values_stay_readable(page, url):
    page.goto(link(url, table="shop.wide", key=1))
    expect(page.locator(".lane")).to_have_count(80)
    page.locator(".lane").last.scroll_into_view_if_needed()
    expect(page.locator(".lane").last.locator(".span")).to_have_text(["1.5", "1234567.89"])

    newest = entries(page).first
    expect(newest.locator("dd").first).to_have_text(re.compile("^….{10,30}month 1all .* → ….{10,30}month 2all "))
    button(newest, "Show all 79 fields").click()
    expect(newest.locator("dt")).to_have_count(79)
    for width in [1440, 375]:
        page.set_viewport_size({"width": width, "height": 900})
        amounts = page.locator(".value", has_text="1234567.89")
        assert amounts.evaluate_all("values => values.map(value => value.getClientRects().length)") == [1] * 156

    row = card(page, "Row")
    row.get_by_label("Find a column").fill("note")
    row.get_by_role("button", name="characters").click()
    expect(row.locator(".value")).to_have_text([f"{LONG}in month 2"])


def test_a_refresh_keeps_scroll_focus_and_drag(page, url):
    push(url, "shop.live", [event(f"2025-01-{day:02}", id=1, day=day) for day in range(1, 29)], key="id")
    page.goto(link(url, table="shop.live", key=1))
    expect(verdict(page)).to_have_text("Now: version 28 of 28.")

    read = entries(page).filter(has_text="2025-01-10")
    read.scroll_into_view_if_needed()
    place = read.bounding_box()["y"]
    page.get_by_label("As of").evaluate("field => field.focus({preventScroll: true})")
    page.keyboard.type("2025-0")
    push(url, "shop.live", [event("2025-01-29", id=1, day=29)])
    expect(verdict(page)).to_have_text("Now: version 29 of 29.")
    assert card(page, "Changes").locator("ol").evaluate("list => list.scrollTop") > 0
    assert read.bounding_box()["y"] == pytest.approx(place, abs=2)
    expect(page.get_by_label("As of")).to_be_focused()
    expect(page.get_by_label("As of")).to_have_value("2025-0")

    page.evaluate("scrollTo(0, 0)")
    fifth = page.locator(".lane").first.locator(".span").nth(4).bounding_box()
    drag(page, page.get_by_role("slider"), 0.9, 0.5)
    push(url, "shop.live", [event("2025-12-01", id=1, day=0)])
    expect(verdict(page)).to_have_text("Now: version 30 of 30.")
    page.mouse.move(fifth["x"] + fifth["width"] / 2, fifth["y"])
    page.mouse.up()
    expect(verdict(page)).to_contain_text("version 5 of 30")
