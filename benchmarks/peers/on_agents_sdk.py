"""The OpenAI Agents SDK, with its SQLAlchemy session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import agents
import openai
import plant
from agents.extensions.memory import SQLAlchemySession
from fastapi import FastAPI
from sqlalchemy.ext.asyncio import create_async_engine

agents.set_tracing_disabled(True)
engine = create_async_engine(plant.ASYNCPG_URL, pool_size=plant.POOL_SIZE, max_overflow=0, pool_timeout=300)
operator = agents.Agent(
    name="operator",
    instructions=plant.PROMPT,
    model=agents.OpenAIChatCompletionsModel(plant.MODEL, openai.AsyncOpenAI()),
    tools=list(map(agents.function_tool, plant.TOOLS)),
)


@asynccontextmanager
async def with_tables(_: FastAPI) -> AsyncIterator[None]:
    await SQLAlchemySession("", engine=engine, create_tables=True).clear_session()
    yield


app = FastAPI(lifespan=with_tables, telemetry=plant.QUIET)


@app.post("/sessions/{id}/messages")
async def answer(id: str, asked: plant.Asked) -> dict[str, str]:
    run = await agents.Runner.run(operator, asked.content, session=SQLAlchemySession(id, engine=engine))
    return {"content": run.final_output}
