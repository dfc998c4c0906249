import pytest
from playwright.sync_api import expect

from tests.browser.plant import APPROVAL, PUMP
from tests.harness import KEYS

pytestmark = pytest.mark.browser


def test_an_approver_sees_the_exact_request_and_the_operators_chat_goes_on(start, sim, visit):
    gateway = start(KEYS, APPROVAL)
    operator, approver = visit(gateway, key="operator"), visit(gateway, key="approver")
    operator.say("Set the LED to 9500")
    expect(operator.card("set_led", "awaiting approval")).to_be_visible()
    expect(operator.button("Approve")).to_have_count(0)

    waiting = approver.card("set_led", "awaiting approval")
    expect(approver.status).to_contain_text("1 approval waiting")
    expect(waiting.get_by_text(f"POST {sim.url_of('led')}/number")).to_be_visible()
    shown = waiting.locator(".payload").inner_text()
    assert sim.writes("led") == []
    approver.button("Approve").click()

    expect(operator.card("set_led", "succeeded")).to_contain_text("Approved byapprover")
    operator.wait_for_runs(1)
    expect(approver.card("set_led", "succeeded")).to_be_visible()
    assert [write.body for write in sim.writes("led")] == [shown]
    assert sim.led.number == 9500


def test_an_admin_may_reject_its_own_call_but_not_approve_it(start, sim, visit):
    console = visit(start(KEYS, APPROVAL), key="admin")
    console.say("Set the LED to 9500")
    expect(console.log).to_contain_text("another key must approve it")
    expect(console.button("Approve")).to_have_count(0)
    console.button("Reject…").click()
    console.dialog.get_by_label("Reason").fill("Not on this shift")
    console.button("Reject").click()

    expect(console.card("set_led", "denied")).to_contain_text("Not on this shift")
    console.wait_for_runs(1)
    assert sim.writes("led") == []


def test_no_approve_button_moves_when_other_calls_come_and_go(start, visit):
    gateway = start(APPROVAL)
    first, _ = (gateway.call("set_led", {"num": number}, wait_seconds=0) for number in (9001, 9002))
    console = visit(gateway, "review")
    waiting = console.card("set_led", "awaiting approval")
    expect(waiting).to_have_count(2)
    approve = console.button("Approve", waiting.filter(has_text="num 9002"))
    place = approve.bounding_box()

    gateway.do(f"/tool-calls/{first['id']}/reject")
    gateway.call("set_led", {"num": 9003}, wait_seconds=0)
    expect(console.card("set_led", "denied")).to_be_visible()
    expect(waiting.filter(has_text="num 9003")).to_be_visible()
    assert approve.bounding_box() == place


def test_an_unknown_call_shows_in_every_view_until_it_is_resolved(start, sim, pump, visit):
    gateway = start(PUMP)
    console = visit(gateway)
    expect(console.status).to_contain_text("Writes are enabled")
    sim.fault("pump", "drop", writes_only=True)
    call = gateway.call("dose", {"ml": 5})

    for view in ("Devices", "Audit log", "Sessions", "Chat"):
        console.go(view)
        expect(console.status.get_by_text("1 unresolved call")).to_be_in_viewport()
    expect(console.page).to_have_title("(1) devicegate")
    console.status.get_by_role("link", name="dose on pump").click()
    expect(console.card("dose", "unknown")).to_contain_text("may or may not have acted")
    console.button("Resolve…").click()
    expect(console.dialog.get_by_role("radio", checked=True)).to_have_count(0)
    console.dialog.get_by_role("radio", name="The write took effect").check()
    console.dialog.get_by_label("Note").fill("The counter reads 5")
    console.button("Resolve").click()

    expect(console.card("dose", "unknown")).to_contain_text("As applied, by local: The counter reads 5")
    expect(console.status).to_contain_text("Writes are enabled")
    assert gateway.read(f"/tool-calls/{call['id']}")["resolution"]["outcome"] == "applied"
    assert (pump.total, gateway.read("/devices/pump")["unsettled"]) == (5, False)


def test_a_partial_call_shows_which_requests_went_out(gateway, sim, visit):
    sim.fault("plc", "status", writes_only=True, after=2, status=400, text="Bad digit")
    console = visit(gateway)
    console.say("Switch the outputs on")

    partial = console.card("set_plc_output", "partial")
    expect(partial.get_by_role("listitem")).to_contain_text(["200 ·", "200 ·", "Bad digit", "not sent"])
    expect(console.button("Resolve…", partial)).to_be_visible()
    expect(console.status).to_contain_text("1 unresolved call")
