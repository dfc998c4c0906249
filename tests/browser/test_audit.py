import json

import pytest
from playwright.sync_api import expect

from tests.harness import KEYS

pytestmark = pytest.mark.browser


def test_the_log_filters_pages_and_exports_every_match(start, visit):
    gateway = start(KEYS)
    for number in range(201):  # more than the largest page
        gateway.call("set_led", {"num": 2**53 + number})
    gateway.call("set_led", {"num": 1})
    console = visit(gateway, key="auditor")
    rows = console.page.locator("tbody tr")
    expect(rows.first).to_contain_text("num=1Verified", ignore_case=True)

    console.page.get_by_role("combobox", name="Status").select_option("Denied")
    console.button("Apply").click()
    console.page.reload()
    expect(rows.first).to_contain_text(f"num={2**53 + 200}")
    console.button("Older").click()
    expect(rows.first).to_contain_text(f"num={2**53 + 150}")
    expect(rows).to_have_count(50)
    with console.page.expect_download() as saved:
        console.button("Export").click()
    lines = saved.value.path().read_text(encoding="utf-8").splitlines()
    assert [json.loads(line) for line in lines] == gateway.calls(status="denied")
    assert len(lines) == 201


def test_times_are_shown_and_filtered_in_the_browsers_zone(gateway, visit):
    gateway.call("get_led")
    console = visit(gateway, "audit", timezone_id="Asia/Tokyo")
    minute = console.page.locator("tbody .time").inner_text()[:16].replace(" ", "T")

    console.page.get_by_label("Before").fill(minute)
    console.button("Apply").click()
    expect(console.page.get_by_text("No call matches.")).to_be_visible()
    console.page.get_by_label("Before").clear()
    console.page.get_by_label("From").fill(minute)
    console.button("Apply").click()
    console.button("get_led").click()
    expect(console.dialog).to_contain_text("3999")
