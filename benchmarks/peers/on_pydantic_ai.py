"""Pydantic AI, which leaves storage to its user: here one row for each turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import plant
from fastapi import FastAPI, Request
from pydantic_ai import Agent, ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel

operator = Agent(OpenAIChatModel(plant.MODEL), instructions=plant.PROMPT, tools=plant.TOOLS)


@asynccontextmanager
async def with_pool(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
    async with asyncpg.create_pool(plant.DATABASE_URL, max_size=plant.POOL_SIZE) as pool:
        await pool.execute(
            "CREATE TABLE turns (session text, at serial, new bytea, PRIMARY KEY (session, at))"
        )
        yield {"pool": pool}


app = FastAPI(lifespan=with_pool, telemetry=plant.QUIET)


@app.post("/sessions/{id}/messages")
async def answer(request: Request, id: str, asked: plant.Asked) -> dict[str, str]:
    pool, earlier = request.state.pool, []
    for turn in await pool.fetch("SELECT new FROM turns WHERE session = $1 ORDER BY at", id):
        earlier += ModelMessagesTypeAdapter.validate_json(turn["new"])
    run = await operator.run(asked.content, message_history=earlier)
    await pool.execute("INSERT INTO turns (session, new) VALUES ($1, $2)", id, run.new_messages_json())
    return {"content": run.output}
