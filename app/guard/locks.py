"""Calls to one device go one at a time. The database decides; a queue in front spares it the polling."""

import asyncio
import random
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from app.domain.calls import ToolCall
from app.guard.denials import REFUSALS, Denied, run_is_over
from app.guard.journal import Journal
from app.store.changes import Gate, Pause, Refusal

_POLL_SECONDS = 0.03


class Turnstile:
    """This replica's queue. A hold gets all of its devices at once, or waits without any."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._waiting: dict[Hold, Collection[str]] = {}

    def join(self, hold: "Hold", devices: Collection[str]) -> None:
        if self._taken.isdisjoint(devices):
            self._taken.update(devices)
            hold.admit(devices)
        else:
            self._waiting[hold] = devices

    def leave(self, hold: "Hold") -> None:
        self._waiting.pop(hold, None)
        self._taken.difference_update(hold.devices)
        for waiter, devices in list(self._waiting.items()):
            if self._taken.isdisjoint(devices):
                del self._waiting[waiter]
                self.join(waiter, devices)


class Hold:
    """One holder's way through its gates. The database's locks are freed by the commit that ends its call."""

    def __init__(self, turnstile: Turnstile, journal: Journal, patience_seconds: float) -> None:
        self.devices: Collection[str] = ()
        self._turnstile = turnstile
        self._journal = journal
        self._patience_seconds = patience_seconds

    def admit(self, devices: Collection[str]) -> None:
        self.devices = devices
        self._journal.wake()

    async def pass_gate(
        self, gate: Gate, record: Callable[[], ToolCall] | None = None, pause: Pause | None = None
    ) -> None:
        """Wait for the gate's locks and commit. Raises `Denied`, or `Unavailable` with nothing cleared."""
        journal = self._journal
        give_up_at = time.monotonic() + self._patience_seconds
        while True:
            if gate.locks and not self.devices:
                await self._queue(gate, give_up_at)
            self._check()
            refusal = (await journal.commit(gate, record and record(), pause)).refusal
            if refusal is None:
                return
            if refusal is not Refusal.BUSY or time.monotonic() >= give_up_at:
                raise Denied(REFUSALS[refusal])
            if len(gate.locks) > 1:  # or its free devices would be busy for this replica's other calls
                self._turnstile.leave(self)
                self.devices = ()
            if journal.has_changes:
                await journal.commit()
            await journal.sleep(random.uniform(0.5, 1) * _POLL_SECONDS)

    def close(self, *, wanted: bool = False) -> None:
        """If another replica wanted the device, hold our own queue back until it has polled."""
        if wanted:
            asyncio.get_running_loop().call_later(_POLL_SECONDS * 1.2, self._turnstile.leave, self)
        else:
            self._turnstile.leave(self)

    async def _queue(self, gate: Gate, give_up_at: float) -> None:
        self._turnstile.join(self, gate.locks)
        if self.devices:
            return
        # Shows the call as queued, and denies at once what would be denied after the wait.
        look = replace(gate, locks=(), rate=gate.rate and replace(gate.rate, spend=False))
        if refusal := (await self._journal.commit(look)).refusal:
            raise Denied(REFUSALS[refusal])
        while not self.devices:
            self._check()
            seconds = give_up_at - time.monotonic()
            if seconds <= 0:
                raise Denied(REFUSALS[Refusal.BUSY])
            await self._journal.sleep(min(seconds, self._journal.seconds_left))

    def _check(self) -> None:
        self._journal.check_owner()
        if error := run_is_over(self._journal):
            raise Denied(error)
