import pytest

from app.simulator import Pump


@pytest.fixture
def pump(sim):
    return sim.add("pump", Pump())
