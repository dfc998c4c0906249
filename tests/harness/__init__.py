"""Real gateways on real sockets and databases. `tests/conftest.py` offers them as fixtures."""

from tests.harness.client import KEYS, Client, events_of
from tests.harness.waiting import at_once, eventually, free_port, in_background

__all__ = ["KEYS", "Client", "at_once", "events_of", "eventually", "free_port", "in_background"]
