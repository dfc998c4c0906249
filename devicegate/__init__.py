"""What functions and agents import. See docs/tools.md."""

from app.agents.body import CallFailed, EmulationFailed, RunEnded, emulate, emulate_async, tool
from app.domain.errors import Refused

__all__ = ["CallFailed", "EmulationFailed", "Refused", "RunEnded", "emulate", "emulate_async", "tool"]
