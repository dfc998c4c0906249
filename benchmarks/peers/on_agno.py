"""Agno, behind its own AgentOS server, with its async Postgres storage."""

import plant
from agno.agent import Agent
from agno.db.postgres import AsyncPostgresDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from sqlalchemy.ext.asyncio import create_async_engine

engine = create_async_engine(plant.ASYNCPG_URL, pool_size=plant.POOL_SIZE, max_overflow=0, pool_timeout=300)
operator = Agent(
    id="operator",
    instructions=plant.PROMPT,
    model=OpenAIChat(id=plant.MODEL),
    tools=plant.TOOLS,
    db=AsyncPostgresDb(db_engine=engine),
    add_history_to_context=True,
    num_history_runs=100,  # all of them, like the others
    telemetry=False,
)
app = AgentOS(agents=[operator], tracing=False, telemetry=False).get_app()
