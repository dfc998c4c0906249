"""LangGraph, through LangChain's `create_agent`, with its Postgres checkpointer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import plant
import psycopg.rows
import psycopg_pool
from fastapi import FastAPI, Request
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver


@asynccontextmanager
async def with_graph(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
    pool = psycopg_pool.AsyncConnectionPool(
        plant.DATABASE_URL,
        min_size=plant.POOL_SIZE,
        open=False,
        timeout=300,
        kwargs={"autocommit": True, "row_factory": psycopg.rows.dict_row, "prepare_threshold": 0},
    )
    async with pool:
        checkpointer = AsyncPostgresSaver(pool)
        await checkpointer.setup()
        model = ChatOpenAI(model=plant.MODEL, use_responses_api=False)
        yield {
            "graph": create_agent(model, plant.TOOLS, system_prompt=plant.PROMPT, checkpointer=checkpointer)
        }


app = FastAPI(lifespan=with_graph, telemetry=plant.QUIET)


@app.post("/sessions/{id}/messages")
async def answer(request: Request, id: str, asked: plant.Asked) -> dict[str, str]:
    thread = {"configurable": {"thread_id": id}}
    state = await request.state.graph.ainvoke({"messages": [("user", asked.content)]}, thread)
    return {"content": state["messages"][-1].text}
