import sys
from textwrap import dedent

import pytest

from app.tools.functions import load_target

PRELUDE = """\
import asyncio, threading
from devicegate import *
entered, release, seen = threading.Event(), threading.Event(), []
"""


@pytest.fixture
def agent(start, tmp_path):
    """`agent(source, *changes)` serves its `handle` as the agent `a`. `.module` is the loaded source."""
    modules = []

    def agent(source, *changes, reads=(), **settings):
        (tmp_path / "agent.py").write_text(PRELUDE + dedent(source))
        target = "agent.py:Agent.handle" if "class Agent" in source else "agent.py:handle"
        gateway = start({"agents": {"a": {"target": target, "reads": reads}}}, *changes, **settings)
        gateway.module = sys.modules[load_target(target, tmp_path).__module__]
        modules.append(gateway.module)
        return gateway

    yield agent
    for module in modules:
        module.release.set()
