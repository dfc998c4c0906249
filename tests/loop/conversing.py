"""Shorthands for tests that talk to a gateway."""

import base64

from tests.harness import events_of
from tests.llm.wire import FORMATS

# One model for each wire format, named after it.
MODELS = {
    "models": {
        name: {"model": "stand-in", "base_url": f"$SIM{path}", "api_key": "model-secret", **settings}
        for name, (path, settings) in FORMATS.items()
    }
}
PUMP = """
devices:
  pump:
    url: $SIM/deviceshifu-pump
    tools:
      dose:
        access: write
        parameters: {type: object, properties: {ml: {type: integer}}, required: [ml]}
        requests: [{method: POST, path: /dose, json: {ml: "{{ args.ml }}"}}]
"""
NEEDS_APPROVAL = "devices: {led: {tools: {set_led: {approval: true}}}}"
GET_LOG = "devices: {led: {tools: {get_log: {access: read, requests: [{path: /get_status}]}}}}"


def say(gateway, content, session, *, streamed=False, **body):
    """The run. A streamed one must have delivered its answer as text, too."""
    if not streamed:
        return gateway.say(content, session, **body)
    path = f"/sessions/{session}/messages"
    with gateway.stream("POST", path, json={"content": content, "stream": True, **body}) as response:
        events = list(events_of(response))
    run = events[-1][1]
    assert "".join(data["text"] for name, data in events if name == "text.delta").endswith(
        run["content"] or ""
    )
    return run


def part(data):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/gif;base64,{base64.b64encode(data).decode()}"},
    }


def ending(run):
    return run["status"], run["error"] and run["error"]["code"]


def calls_in(run):
    return [(call["name"], (call["error"] or {}).get("code") or call["status"]) for call in run["tool_calls"]]


def said(request):
    """The texts of a request's user messages."""
    return [message.text for message in request.messages if message.role == "user"]


def assert_takes_next_message(gateway, sim, session):
    sim.model.script("Still here.")
    assert gateway.say("Are you there?", session)["content"] == "Still here."
    assert not sim.model.refusals
