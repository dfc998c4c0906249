"""A pump for the bench, whose writes are not safe to repeat, and short ways to look at what happened."""

import json

from tests.harness import eventually

LEASE_SECONDS = 1
LONG_SECONDS = 100  # a timeout or a wait that no test sits out

PUMP = f"""
devices:
  led:
    tools: {{set_led: {{timeout_seconds: {LONG_SECONDS}}}, get_led: {{timeout_seconds: {LONG_SECONDS}}}}}
  plc: {{tools: {{set_plc_output: {{timeout_seconds: {LONG_SECONDS}}}}}}}
  pump:
    url: $SIM/deviceshifu-pump
    tools:
      get_total: {{description: Read it., access: read, requests: [{{path: /total}}], result: text | float}}
      dose:
        description: Dose.
        access: write
        timeout_seconds: {LONG_SECONDS}
        parameters: {{type: object, properties: {{ml: {{type: number}}}}, required: [ml]}}
        requests: [{{method: POST, path: /dose, json: {{ml: "{{{{ args.ml }}}}"}}}}]
      pulse:
        description: Run the pump for a while.
        access: write
        timeout_seconds: {LONG_SECONDS}
        parameters: {{type: object, properties: {{seconds: {{type: number}}}}, required: [seconds]}}
        requests: [{{method: POST, path: /start}}, {{wait_seconds: "{{{{ args.seconds }}}}"}}]
        finally: [{{method: POST, path: /stop}}]
"""


def pump_tool(name, **keys):
    """A change to one of the pump's tools."""
    return {"devices": {"pump": {"tools": {name: keys}}}}


def sent(sim, device="pump"):
    """The instructions of the writes that reached a device, by its own log."""
    return [write.instruction for write in sim.writes(device)]


def outcome(call):
    return call["status"], call["error"] and call["error"]["code"]


def states(call):
    return [request["state"] for request in call["requests"]]


def begin(gateway, content="Go.", **body):
    """A run that nobody waits for."""
    return gateway.say(content, wait_seconds=0, **body)


def keyed(client, path, key="key-1", **body):
    return client.post(path, json=body, headers={"Idempotency-Key": key})


def until_accepted(gateway, requests=1):
    """Wait until the record shows that many requests of the newest call as answered."""
    eventually(lambda: (calls := gateway.calls()) and states(calls[0]).count("answered") == requests)


def logged(process, event):
    lines = [json.loads(line) for line in process.log.read_text().splitlines() if line.startswith("{")]
    return [line for line in lines if line["event"] == event]


def streamed(client, session, content="Go."):
    return client.stream("POST", f"/sessions/{session}/messages", json={"content": content, "stream": True})


def until(events, is_last):
    """The events up to the first that `is_last(name, data)`, which must come."""
    seen = []
    for event in events:
        seen.append(event)
        if is_last(*event):
            return seen
    raise AssertionError(f"the stream ended after {seen}")


def text_of(events):
    """The streamed text, by message id."""
    texts = {}
    for name, data in events:
        if name == "text.delta":
            texts[data["message_id"]] = texts.get(data["message_id"], "") + data["text"]
    return texts
