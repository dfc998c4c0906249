"""The runs that this replica owns: one task each, which no request's hang-up can cancel."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from app.domain.calls import ToolCall
from app.domain.errors import Overloaded, Unavailable
from app.domain.messages import Message
from app.domain.runs import Run
from app.guard.journal import Leaving, Lost
from app.runs.advance import Footing, advance
from app.runs.live import LiveRun
from app.runs.services import Services
from app.store import commits, runs
from app.store.changes import Claim, Idempotency, Opening, Upload
from app.telemetry import metrics
from app.telemetry.logs import log

# After the drain's time is up, waits are cut; this is for the `finally` requests that follow.
_LAST_SECONDS = 10


class Runner:
    def __init__(self, services: Services) -> None:
        self.live: dict[str, LiveRun] = {}  # by run id
        self.draining = False
        self._services = services
        self._opening = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def room(self) -> int:
        return 0 if self.draining else self._services.settings.max_runs - len(self.live) - self._opening

    def check_room(self) -> None:
        if self.draining:
            raise Unavailable(
                "This replica is shutting down. Retry, and another will answer.", code="draining"
            )
        if self.room <= 0:
            raise Overloaded("This replica has as many runs as it may. Retry shortly.")

    async def open(
        self,
        run: Run,
        key: Idempotency | None,
        *,
        messages: Sequence[Message] = (),
        calls: Sequence[ToolCall] = (),
        uploads: Sequence[Upload] = (),
    ) -> LiveRun:
        """Commit a new run, which the caller must `start` at once. Raises `Duplicate`."""
        settings, owner, asked_at = self._services.settings, runs.new_owner(), time.monotonic()
        opening = Opening(
            run, owner, settings.lease_seconds, settings.max_run_seconds, messages, calls, uploads, key
        )
        self._opening += 1
        try:
            began_at = await commits.open_run(self._services.db, opening)
        finally:
            self._opening -= 1
        live = self._live_run(Claim(run, owner, began_at, settings.max_run_seconds), asked_at)
        live.journal.take_up(calls)
        return live

    def resume(self, claim: Claim, asked_at: float) -> None:
        """Go on with a stored run. `asked_at` is a time from before it was claimed."""
        self.start(self._live_run(claim, asked_at), None)

    def start(self, live: LiveRun, footing: Footing | None) -> None:
        id = live.journal.run.id
        if earlier := self.live.get(id):
            earlier.journal.signal(lost=True)
        self.live[id] = live
        metrics.ACTIVE_RUNS.inc()
        task = asyncio.create_task(self._own(live, footing))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        live.journal.signal(leaving=self.draining)

    def begin_drain(self) -> None:
        """Take no more work. Each run is handed over as soon as it is between two calls."""
        if self.draining:
            return
        self.draining = True
        for live in self.live.values():
            live.journal.signal(leaving=True)
        asyncio.get_running_loop().call_later(self._services.settings.drain_seconds, self._expire_all)

    async def drain(self) -> None:
        self.begin_drain()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self._services.settings.drain_seconds + _LAST_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _expire_all(self) -> None:
        for live in self.live.values():
            live.journal.leaving = True
            live.journal.expire()

    def _live_run(self, claim: Claim, asked_at: float) -> LiveRun:
        services = self._services
        return LiveRun(services.db, services.registry, claim, asked_at + services.settings.lease_seconds)

    async def _own(self, live: LiveRun, footing: Footing | None) -> None:
        journal, id = live.journal, live.journal.run.id
        try:
            await advance(self._services, live, footing)
        except Lost:
            log("run.lost", logging.WARNING, run_id=id)
        except Leaving:
            with suppress(Lost, Unavailable):  # then its lease runs out instead
                await journal.commit()
                await runs.hand_over(self._services.db, journal.claim)
                log("run.handed_over", run_id=id)
        except Exception as error:
            # A fault of ours is treated as a crash: whoever adopts the run accounts for its calls.
            log("run.broke", logging.ERROR, error=error, run_id=id)
            with suppress(Unavailable):
                await runs.hand_over(self._services.db, journal.claim, to_be_ended=True)
        finally:
            if self.live.get(id) is live:
                del self.live[id]
            metrics.ACTIVE_RUNS.dec()
            live.close()
