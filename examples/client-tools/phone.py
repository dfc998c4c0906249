"""An app that lends the model its torch and its battery gauge: python phone.py MESSAGE [GATEWAY_URL]"""

import sys
from typing import Any

import httpx

CLIENT_TOOLS = [
    {
        "name": "set_torch",
        "description": "Switch the phone's torch on or off.",
        "parameters": {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]},
        "icon": "🔦",
    },
    {"name": "get_battery", "description": "Read the battery's charge in percent.", "access": "read"},
]


def set_torch(on: bool) -> str:
    state = "on" if on else "off"
    print(f"[torch {state}]")
    return state


def get_battery() -> int:
    return 81


ACTIONS: dict[str, Any] = {"set_torch": set_torch, "get_battery": get_battery}


def ask(message: str, url: str = "http://127.0.0.1:8000") -> str:
    with httpx.Client(base_url=url, timeout=60) as gateway:

        def post(path: str, **body: Any) -> Any:
            return gateway.post(path, json=body).raise_for_status().json()

        session = post("/sessions", client_tools=CLIENT_TOOLS)
        run = post(f"/sessions/{session['id']}/messages", content=message)
        while run["ended_at"] is None:
            for call in run["tool_calls"]:
                if call["status"] == "awaiting_result":
                    output = ACTIONS[call["name"]](**call["arguments"])
                    post(f"/tool-calls/{call['id']}/result", output=output)
            run = gateway.get(f"/runs/{run['id']}", params={"wait_seconds": 50}).raise_for_status().json()
    return run["content"] or f"The run ended as {run['status']}: {run['error']}"


if __name__ == "__main__":
    print(ask(*sys.argv[1:]))
