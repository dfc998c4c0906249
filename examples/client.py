"""How another service would use the gateway.

    python examples/client.py http://127.0.0.1:8000 "Raise the number by 5."

The key, if the gateway has keys, comes from GATEWAY_KEY.
"""

import os
import sys
import time
import uuid

import httpx


def post(client, path, body):
    """Safe to retry: under one Idempotency-Key, the gateway does the work once."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    for seconds in (1, 2, 4):
        try:
            response = client.post(path, json=body, headers=headers)
            if response.status_code not in (429, 502, 503, 504):
                return read(response)
        except httpx.TransportError:
            pass
        time.sleep(seconds)
    return read(client.post(path, json=body, headers=headers))


def read(response):
    if response.is_error:
        sys.exit(f"The gateway answered {response.status_code}: {response.text}")
    return response.json()


def main(url, request):
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("GATEWAY_KEY")) else {}
    with httpx.Client(base_url=url, headers=headers, timeout=60) as client:
        session = post(client, "/sessions", {"title": "Example client"})
        run = post(client, f"/sessions/{session['id']}/messages", {"content": request})
        while not run["ended_at"]:  # a slow run, or one that waits for an approver
            run = read(client.get(f"/runs/{run['id']}", params={"wait_seconds": 50}))

    for call in run["tool_calls"]:
        print(f"{call['name']}({call['arguments']}): {call['status']}")
    print(run["content"] or run["error"])
    # Go by `effect`, never by the model's words.
    print(f"effect: {run['effect']}")
    writes = any(call["access"] == "write" for call in run["tool_calls"])
    return 0 if run["status"] == "completed" and run["effect"] == ("applied" if writes else "none") else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
