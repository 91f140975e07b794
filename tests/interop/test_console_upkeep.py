"""A table's upkeep in the console: the compaction meter, jobs, and advice."""

# ruff: noqa: F811

import re

from playwright.sync_api import expect

from console import Gateway, browser, button, card, event, ingest, link, page  # noqa: F401

TABLE = "shop.customers"


def add_file(ziplake, keys):
    rows = [event("2025-01-01", id=key, city=f"city {key % 40}", shop=key % 50) for key in keys]
    ingest(ziplake, TABLE, rows, "--key", "id")


def configure(ziplake, setting):
    ziplake("alter", TABLE, "--set", f"ziplake.compaction.{setting}")


def test_the_meter_agrees_with_the_policy_and_a_job_shows_what_it_did(page, ziplake):
    # Enough small files for the trigger's figures, but not worth merging: one of them holds nearly all the rows.
    for keys in [range(1000), [1000], [1001], [1002]]:
        add_file(ziplake, keys)
    configure(ziplake, "min-files=4")
    meter = card(page, "Partitions").locator("tbody td").first

    with ziplake.serving("--no-worker") as url:
        page.goto(link(url, table=TABLE, view="upkeep"))
        expect(meter).to_have_text("not due4 of 4 small files, deviation 1.00")
        add_file(ziplake, [1003])
        expect(meter).to_have_text(re.compile("^due5 small files deviate"))
        expect(card(page, "Jobs")).to_contain_text("Due on the history, open")
        configure(ziplake, "trigger=off")
        expect(meter).to_have_text("off")
        configure(ziplake, "commits=6")
        configure(ziplake, "trigger=commits")
        expect(meter).to_have_text("not due5 of 6 commits")
        button(page, "Log").click()
        expect(card(page, "Partitions").get_by_role("rowheader")).to_have_text(["2025-01"])

    configure(ziplake, "commits=5")
    with ziplake.serving() as url:
        page.goto(link(url, table=TABLE, view="upkeep"))
        job = card(page, "Jobs").get_by_role("listitem").filter(has_text="history, open")
        expect(job).to_contain_text(
            re.compile(r"Replaced 5 files with 1, of 1,004 rows, wrote [\d.]+ KiBReason: 5 commits")
        )
        expect(meter).to_contain_text("not due")


def test_advice_refreshes_and_apply_sets_only_the_order_that_was_shown(page, ziplake):
    def query(condition, times):
        for _ in range(times):
            ziplake("scan", TABLE, "--where", condition, "--select", "id")

    def sort_order():
        return ziplake.iceberg(TABLE).properties.get("ziplake.sort")

    add_file(ziplake, range(5000))
    with ziplake.serving("--no-worker") as url, Gateway(url) as gateway:
        page.goto(link(gateway.endpoint, table=TABLE, view="upkeep"))
        advice = card(page, "Advice")
        expect(advice).to_contain_text("Present order: id")
        expect(advice.get_by_role("button")).to_have_count(0)
        query("city = 'city 7'", 21)
        expect(advice).to_contain_text("Advised order: city")

        # The advice changes while the click is on its way.
        with gateway.holding(lambda request: request.method == "POST"):
            button(advice, "Apply: sort by city").click()
            query("shop = 7", 25)
        expect(advice.get_by_role("status")).to_contain_text(re.compile("Nothing was applied.*shop"))
        assert sort_order() is None

        apply = advice.get_by_role("button", name=re.compile("Apply: sort by .*shop"))
        shown = apply.inner_text().removeprefix("Apply: sort by ")
        apply.click()
        expect(advice).to_contain_text(f"Present order: {shown}")
        assert sort_order() == shown
