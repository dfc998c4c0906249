"""A `rate` is counted in the database, for each tool and device."""

from datetime import datetime

from tests.guard.plant import LID_CLOSED, ending, fleet_with, pump_with, written
from tests.harness import KEYS, at_once, eventually

TWICE = {"rate": {"calls": 2, "seconds": 600}}


def test_a_limit_counts_what_was_sent_by_any_key_to_that_device(start, sim, store):
    gateway = start(KEYS, fleet_with(sim, "ab", dose=TWICE | {"requires": LID_CLOSED}, start=TWICE))
    sim.devices["a"].lid = "open"
    assert ending(gateway.call("dose", {"device": "a"})) == "denied precondition"
    sim.devices["a"].lid = "closed"
    assert ending(gateway.call("dose", {"device": "a"}, mode="dry_run")) == "simulated"
    sim.fault("a", "status", status=400, writes_only=True)

    calls = [gateway.key(name).call("dose", {"device": "a"}) for name in ("operator", "neighbour", "admin")]

    assert list(map(ending, calls)) == ["failed device_refused", "succeeded", "denied rate_limited"]
    assert written(sim, "a") == ["dose", "dose"]
    assert ending(gateway.call("dose", {"device": "b"})) == "succeeded"
    assert ending(gateway.call("start", {"device": "a"})) == "succeeded"


def test_a_limit_holds_against_a_burst_on_two_replicas(start, sim, pump, postgres_store):
    # A shared read takes no lock, so nothing but the limit orders it.
    config = pump_with(dose=TWICE, get_lid=TWICE), {"devices": {"pump": {"shared_reads": True}}}
    replicas = [start(*config), start(*config)]

    for tool in ("dose", "get_lid"):
        calls = at_once(lambda replica, tool=tool: replica.call(tool), replicas * 6)
        assert sorted(map(ending, calls)) == ["denied rate_limited"] * 10 + ["succeeded"] * 2

    assert [request.instruction for request in sim.log] == ["dose", "dose", "lid", "lid"]


def test_a_limit_lifts_when_its_time_has_passed_however_often_it_was_tried(start, sim, pump, store):
    gateway = start(pump_with(dose={"rate": {"calls": 1, "seconds": 0.4}}))
    first = gateway.call("dose")

    eventually(lambda: gateway.call("dose")["status"] == "succeeded")

    assert sim.writes()[1].at - datetime.fromisoformat(first["created_at"]).timestamp() >= 0.4
