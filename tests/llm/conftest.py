import pytest

from app.simulator.simulator import Simulator
from tests.llm.wire import Models


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sim():
    with Simulator() as sim:
        yield sim


@pytest.fixture
async def models(sim):
    models = Models(sim)
    yield models
    await models.close()
