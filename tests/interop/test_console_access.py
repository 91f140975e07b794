"""Who can use the console, and with what: tokens, the keyboard, and a phone."""

# ruff: noqa: F811

from playwright.sync_api import expect

from console import PHONE, add_customers, browser, button, card, enter, event, ingest, link, page  # noqa: F401


def test_sign_in_shows_the_role_hides_what_a_reader_cannot_do_and_can_be_left(page, ziplake):
    rows = [event("2025-01-01", id=key, city=f"city {key % 40}") for key in range(5000)]
    ingest(ziplake, "shop.customers", rows, "--key", "id")
    for _ in range(21):
        ziplake("scan", "shop.customers", "--where", "city = 'city 7'", "--select", "id")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))

    with ziplake.serving(ZIPLAKE_TOKEN="secret-writer", ZIPLAKE_READ_TOKEN="secret-reader") as url:
        page.goto(link(url, table="shop.customers", view="upkeep"))
        enter(page, "Token", "a-guess")
        expect(page.get_by_role("alert")).to_contain_text("wrong")

        for token, role, buttons in [("secret-reader", "Read only", 0), ("secret-writer", "Read and write", 1)]:
            enter(page, "Token", token)
            expect(card(page, "Advice")).to_contain_text("Advised order: city")
            expect(page.get_by_text("Last commit")).to_be_visible()
            expect(page.get_by_role("button", name="Apply")).to_have_count(buttons)
            addresses.append(page.url)
            button(page, role).click()
            button(page, "Sign out").click()
            expect(page.get_by_label("Token")).to_be_focused()
            assert "shop.customers" not in page.locator("body").inner_text()
            assert page.evaluate("sessionStorage.length + localStorage.length") == 0
    assert [address for address in addresses if "secret" in address] == []


def test_a_scoped_token_sees_only_its_tables_and_columns(page, ziplake):
    add_customers(ziplake)
    ingest(ziplake, "hr.salaries", [event("2025-01-01", id=1)], "--key", "id")
    config = ziplake.folder / "tokens.toml"
    config.write_text("""
        [tokens.analyst]
        secret = { env = "ANALYST_TOKEN" }
        read = ["shop.*"]
        hide = ["shop.customers.name"]
    """)
    with ziplake.serving("--config", config, ANALYST_TOKEN="secret-analyst") as url:
        page.goto(url)
        enter(page, "Token", "secret-analyst")
        expect(card(page, "Tables").get_by_role("rowheader")).to_have_text(["shop.customers"])
        button(page, "Read only, limited").click()
        expect(page.locator("#account dd")).to_have_text(["analyst", "shop.*", "nothing", "shop.customers.name"])
        page.keyboard.press("Escape")

        page.get_by_role("link", name="shop.customers").click()
        expect(page.get_by_label("Column").locator("option")).to_have_text(["id", "tier", "valid_from", "valid_to"])
        page.get_by_role("link", name="1", exact=True).click()
        expect(card(page, "Changes")).to_contain_text("basic → gold")
        assert "Ann" not in page.content()

        page.goto(link(url, table="hr.salaries"))
        expect(page.get_by_role("alert")).to_contain_text("may not read")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {target}")


def test_the_keyboard_leads_from_the_overview_to_a_version(page, ziplake):
    add_customers(ziplake)
    with ziplake.serving() as url:
        page.goto(url)
        tab_to(page, page.get_by_role("link", name="shop.customers"))
        page.keyboard.press("Enter")
        tab_to(page, page.get_by_label("Value"))
        page.keyboard.type("1\n")
        expect(page.locator(".grid tbody tr")).to_have_count(1)
        tab_to(page, page.get_by_role("link", name="1", exact=True))
        page.keyboard.press("Enter")
        tab_to(page, page.get_by_role("slider"))
        page.keyboard.press("ArrowLeft")
        expect(page.locator(".verdict")).to_contain_text("version 2 of 3")
        expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", "version 2")


# What sticks out at the right of the screen, and is not within something that scrolls or cuts it short on purpose.
CUT_OFF = """() => [...document.querySelectorAll("body *")]
    .filter((element) => element.getBoundingClientRect().right > innerWidth + 1)
    .filter((element) => !element.parentElement.closest(".grid, .partitions, .lane, select"))
    .map((element) => element.outerHTML.slice(0, 100))"""


def test_every_view_fits_a_phone_with_long_names(page, ziplake):
    table, key, column = f"{'warehouse_' * 10}.{'customers_' * 15}", "identifier_" * 8, "description_" * 8
    rows = [event(f"2025-0{month}-01", **{key: "k" * 90, column: str(month) * 500, "n": month}) for month in (1, 2)]
    ingest(ziplake, table, rows, "--key", key)
    query = f"SELECT {column}, n FROM {table}"
    page.set_viewport_size(PHONE)

    with ziplake.serving(ZIPLAKE_READ_TOKEN="secret-reader") as url:
        page.goto(url)
        enter(page, "Token", "secret-reader")
        expect(button(page, "Read only")).to_be_visible()
        for route, ready in [
            ({}, ".list"),
            ({"table": table}, ".grid"),
            ({"table": table, "key": "k" * 90}, ".changes"),
            ({"table": table, "view": "upkeep"}, ".partitions"),
            ({"view": "sql", "query": query}, ".grid"),
            ({"view": "sql", "query": query, "chart": "bars"}, ".bars"),
        ]:
            page.goto(link(url, **route))
            expect(page.locator(ready)).to_be_visible()
            expect(page.locator(".loading")).to_have_count(0)
            assert page.evaluate(CUT_OFF) == [], route
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], route
