"""Bad input gets a 4xx that names the cause, and stores nothing."""

import base64
import io
import json
import socket

import PIL.Image
import pytest

JSON = {"Content-Type": "application/json"}


def image_part(data):
    url = data if isinstance(data, str) else f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return [{"type": "image_url", "image_url": {"url": url}}]


def png(side):
    output = io.BytesIO()
    PIL.Image.new("1", (side, side)).save(output, "PNG")
    return output.getvalue()


SESSIONS = [
    ({"mod": "dry_run"}, "`mod` is not known"),
    ({"mode": "careful"}, "`mode`"),
    ({"model": "other"}, "no model 'other'"),
    ({"tools": ["nothing"]}, "no tool 'nothing'"),
    ({"tools": "get_led"}, "`tools`"),
    ({"devices": ["nothing"]}, "no device 'nothing'"),
    ({"agent": "nobody"}, "no agent 'nobody'"),
    ({"metadata": {"note": "x" * 20_000}}, "16000"),
    ({"system_prompt": "x" * 100_001}, "100000"),
    ({"client_tools": [{"name": "set_led"}]}, "name of another tool"),
    ({"client_tools": [{"name": f"tool_{number}"} for number in range(124)]}, "129 tools"),
    ({"client_tools": [{"name": "not even valid"}] * 1000}, "1000 tools"),
    ({"tools": [0] * 100_000}, "100000 values"),
    ([], "The body"),
]
MESSAGES = [
    ({}, "`content` is required"),
    ({"content": " "}, "empty"),
    ({"content": []}, "empty"),
    ({"content": 5}, "`content"),
    ({"content": [{"type": "audio"}]}, "audio"),
    ({"content": "x" * 100_001}, "100000"),
    ({"content": image_part("http://127.0.0.1:1/a.png")}, "data URL"),
    ({"content": image_part(b"no image")}, "not a JPEG"),
    ({"content": image_part(png(64)[:-30])}, "cut short"),
    ({"content": image_part(png(8000))}, "50000000 pixels"),
    ({"content": "Hi", "tool_choice": "nothing"}, "`tool_choice`"),
    ({"content": "Hi", "response_schema": {"type": "nothing"}}, "`response_schema`"),
    ({"content": "Hi", "response_schema": {"title": "x" * 100_000}}, "100000 characters"),
    ({"content": "Hi", "mode": "live"}, "cannot widen"),
    ({"content": "Hi", "wait_seconds": -1}, "`wait_seconds`"),
]


def assert_problem(response, status, cause):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["code"] and problem["title"]
    assert cause in problem["detail"]


def test_a_bad_body_is_refused_with_its_cause_and_nothing_is_stored(gateway, sim, store):
    messages = f"/sessions/{gateway.session(mode='dry_run')}/messages"

    for body, cause in SESSIONS:
        assert_problem(gateway.post("/sessions", json=body), 422, cause)
    for body, cause in MESSAGES:
        assert_problem(gateway.post(messages, json=body), 422, cause)

    assert len(store.sql("SELECT id FROM sessions")) == 1
    assert [store.sql(f"SELECT id FROM {table}") for table in ("runs", "messages", "attachments")] == [[]] * 3
    assert not sim.model.requests


@pytest.mark.parametrize(
    ("content", "headers", "status", "cause"),
    [
        (b'{"title": ', JSON, 422, "column 11"),
        (b'{"title": "\xff"}', JSON, 422, "utf-8"),
        (b'{"metadata": {"a": ' + b"[" * 63 + b"]" * 63 + b"}}", JSON, 422, "64 levels"),
        (b"[" * 1_000_000, JSON, 422, "64 levels"),
        (b'{"title": "a"}', {"Content-Type": "application/x-www-form-urlencoded"}, 415, "Content-Type"),
    ],
    ids=["cut off", "not UTF-8", "deep", "very deep", "a form"],
)
def test_a_body_that_is_not_usable_json_is_refused(gateway, content, headers, status, cause):
    assert_problem(gateway.post("/sessions", content=content, headers=headers), status, cause)


def test_json_as_other_systems_write_it_is_taken(gateway):
    for encoding, headers in (("utf-8-sig", JSON), ("utf-16", JSON), ("utf-8", {})):
        created = gateway.post("/sessions", content='{"title": "Förder"}'.encode(encoding), headers=headers)
        assert created.json()["title"] == "Förder"
    assert gateway.post("/sessions").status_code == 201


def test_a_body_past_the_limit_is_refused_before_it_has_been_sent(start):
    gateway = start(max_request_bytes=1000)
    for framing in (
        "Content-Length: 1000000000\r\n\r\n",
        f"Transfer-Encoding: chunked\r\n\r\n7d0\r\n{' ' * 2000}",
    ):
        with socket.create_connection(("127.0.0.1", gateway.base_url.port), timeout=30) as connection:
            connection.sendall(f"POST /sessions HTTP/1.1\r\nHost: localhost\r\n{framing}".encode())
            assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 413"
    assert_problem(gateway.post("/sessions", json={"title": "x" * 1000}), 413, "1000 bytes")


def test_bad_urls_are_refused_with_their_cause(gateway, store):
    messages = f"/sessions/{gateway.session()}/messages"
    for url, status, cause in [
        ("/nothing", 404, "/docs"),
        ("/sessions/nothing", 404, "no such session"),
        ("/runs/nothing", 404, "no such run"),
        ("/attachments/nothing", 404, "no such attachment"),
        ("/sessions/a%00b", 422, "NUL"),
        ("/tool-calls?name=%00", 422, "NUL"),
        ("/tool-calls?limit=201", 422, "`limit`"),
        ("/tool-calls?status=fine", 422, "`status`"),
        ("/tool-calls?since=yesterday", 422, "`since`"),
        ("/tool-calls?sesion_id=1", 422, "`sesion_id`"),
        ("/tool-calls?cursor=1", 422, "`cursor`"),
        (f"{messages}?cursor={'9' * 30}", 422, "`cursor`"),
    ]:
        assert_problem(gateway.get(url), status, cause)
    assert_problem(gateway.patch("/sessions"), 405, "method")


def test_text_that_no_database_takes_fails_nothing(gateway, sim, store):
    odd, kept = "a\0b\ud800c'; DROP TABLE runs; {{ 7*7 }}", "a\ufffdb\ufffdc'; DROP TABLE runs; {{ 7*7 }}"

    def post(path, **body):
        return gateway.post(path, content=json.dumps(body), headers=JSON).json()

    session = post("/sessions", title=odd, system_prompt=odd, metadata={odd: odd, "ratio": float("nan")})
    run = post(f"/sessions/{session['id']}/messages", content=odd, metadata={odd: [odd]})
    call = post("/tools/set_led/calls", arguments={odd: odd, "num": float("inf")})

    assert gateway.read(f"/sessions/{session['id']}") == session
    assert (session["title"], session["metadata"]) == (kept, {kept: kept, "ratio": "NaN"})
    assert (run["status"], run["metadata"]) == ("completed", {kept: [kept]})
    assert sim.model.requests[-1].user_text == kept
    assert sim.model.requests[-1].system.endswith(kept)
    assert gateway.read(f"/tool-calls/{call['id']}") == call
    assert call["error"]["code"] == "invalid_arguments"
