"""The floor: four commits and three requests, with no SDK, keys, leases, locks, policy or audit."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import asyncpg
import plant
from fastapi import FastAPI, Request

OFFERS = [
    {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__}}
    for tool in plant.TOOLS
]
KEEP = "INSERT INTO messages (session, message) VALUES ($1, $2)"
KEEP_AND_RECALL = (
    f"WITH kept AS ({KEEP}) SELECT json_agg(message ORDER BY at) FROM messages WHERE session = $1"
)


@asynccontextmanager
async def with_connections(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
    async def as_it_is(_: asyncpg.Connection) -> None:
        """Spares the round trip that resets a connection."""

    pool = await asyncpg.create_pool(plant.DATABASE_URL, max_size=plant.POOL_SIZE, reset=as_it_is)
    await pool.execute(
        "CREATE TABLE messages (session text, at serial, message json, PRIMARY KEY (session, at))"
    )
    async with aiohttp.ClientSession(plant.MOCK_URL, connector=aiohttp.TCPConnector(limit=0)) as http:
        yield {"pool": pool, "http": http}


app = FastAPI(lifespan=with_connections, telemetry=plant.QUIET)


@app.post("/sessions/{id}/messages")
async def answer(request: Request, id: str, asked: plant.Asked) -> dict[str, str]:
    pool, http = request.state.pool, request.state.http
    message = {"role": "user", "content": asked.content}
    earlier = await pool.fetchval(KEEP_AND_RECALL, id, json.dumps(message))
    messages = [{"role": "system", "content": plant.PROMPT}, *json.loads(earlier or "[]"), message]
    while message["role"] != "assistant" or "tool_calls" in message:
        if message["role"] == "assistant":
            [call] = message["tool_calls"]
            arguments = json.loads(call["function"]["arguments"])
            async with http.post(f"/{arguments['device']}/number", json={"value": arguments["num"]}) as reply:
                message = {"role": "tool", "tool_call_id": call["id"], "content": await reply.text()}
        else:
            body = {"model": plant.MODEL, "messages": messages, "tools": OFFERS}
            async with http.post("/v1/chat/completions", json=body) as reply:
                message = (await reply.json())["choices"][0]["message"]
        messages.append(message)
        await pool.execute(KEEP, id, json.dumps(message))
    return {"content": message["content"]}
