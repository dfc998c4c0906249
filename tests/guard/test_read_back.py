"""`verify` turns a device's "OK" into evidence, and an unclear end into success only where that is proof."""

import pytest

from tests.guard.plant import TOTAL_ROSE, begin, ending, fleet_with, pump_with, written
from tests.harness import eventually

SPEED_IS_SET = {"read": "get_speed", "expect": "result == args.value"}
TOTAL_IS_UP = {"read": "get_total", "expect": "result > 0"}


@pytest.fixture
def verdicts(start, sim):
    """Gives how a tool ends, and its `verified`, on one pump for each list of faults."""

    def verdicts(tool, arguments, verify, faults):
        gateway = start(fleet_with(sim, faults, **{tool: {"verify": verify}}))
        found = {}
        for device, its_faults in faults.items():
            for fault in its_faults:
                sim.fault(device, **fault)
            call = gateway.call(tool, {"device": device, **arguments})
            found[device] = (ending(call), call["verified"], len(sim.writes(device)))
        return found

    return verdicts


def of_write(kind, **details):
    return {"kind": kind, "writes_only": True, **details}


def test_an_idempotent_write_is_judged_by_what_the_device_shows(verdicts):
    faults = {
        "sound": [],
        "ignored": [of_write("ignore")],
        "refused": [of_write("status", status=400)],
        "unreadable": [{"kind": "status", "after": 1}],
        "applied-then-503": [of_write("apply_503")],
        "lost-with-500": [of_write("status")],
        "silent": [{"kind": "drop", "times": 2}],
    }

    assert verdicts("set_speed", {"value": 7}, SPEED_IS_SET, faults) == {
        "sound": ("succeeded", True, 1),
        "ignored": ("failed verify_failed", False, 1),
        "refused": ("failed device_refused", False, 1),
        "unreadable": ("unknown unverified", False, 1),
        "applied-then-503": ("succeeded", True, 1),
        "lost-with-500": ("unknown no_clear_answer", False, 1),
        "silent": ("unknown no_clear_answer", False, 1),
    }


def test_a_dose_is_proved_by_the_reading_before_it(verdicts):
    faults = {
        "sound": [],
        "ignored": [of_write("ignore")],
        "applied-then-dropped": [of_write("drop")],
        "no-reading-before": [{"kind": "status"}],
    }

    assert verdicts("dose", {}, TOTAL_ROSE, faults) == {
        "sound": ("succeeded", True, 1),
        "ignored": ("failed verify_failed", False, 1),
        "applied-then-dropped": ("succeeded", True, 1),
        "no-reading-before": ("denied precondition", None, 0),
    }


def test_a_reading_that_may_have_held_all_along_proves_no_dose(verdicts):
    found = verdicts("dose", {}, TOTAL_IS_UP, {"pump": [of_write("drop")]})

    assert found == {"pump": ("unknown no_clear_answer", True, 1)}


def test_a_reading_proves_nothing_of_requests_that_were_never_sent(verdicts):
    faults = {
        "dropped-second": [of_write("drop", after=1)],
        "refused-second": [of_write("status", status=400, after=1)],
        "dropped-last": [of_write("drop", after=2)],
    }

    assert verdicts("dose_thrice", {}, {"read": "get_total", "expect": "result > before"}, faults) == {
        "dropped-second": ("unknown no_clear_answer", True, 2),
        "refused-second": ("partial device_refused", True, 2),
        "dropped-last": ("succeeded", True, 3),
    }


def test_an_expression_that_breaks_never_passes(verdicts):
    found = verdicts("set_speed", {"value": 7}, SPEED_IS_SET | {"expect": "result != args.was"}, {"pump": []})

    assert found == {"pump": ("unknown unverified", False, 1)}


def test_a_slow_actuator_is_polled_while_it_is_held_and_written_once(start, sim, pump):
    verify = SPEED_IS_SET | {"within_seconds": 60}
    gateway = start(pump_with(set_speed={"verify": verify}, start={"timeout_seconds": 0.1}))
    sim.fault("pump", "ignore", writes_only=True)
    sim.fault("pump", "status", after=1)

    call = begin(gateway, "set_speed", {"value": 7})
    eventually(lambda: len(sim.log) >= 3)
    assert ending(gateway.call("start")) == "denied device_busy"
    pump.speed = 7

    call = gateway.ended(call)
    assert (ending(call), call["verified"], written(sim)) == ("succeeded", True, ["speed"])
    assert [(each["purpose"], each["output"]) for each in call["readings"]] == [("verify", 7)]


def test_an_actuator_that_never_arrives_fails(verdicts):
    verify = SPEED_IS_SET | {"within_seconds": 0.3}

    found = verdicts("set_speed", {"value": 7}, verify, {"pump": [of_write("ignore")]})

    assert found == {"pump": ("failed verify_failed", False, 1)}
