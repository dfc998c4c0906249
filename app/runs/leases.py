"""Keeps this replica's leases, hears of cancels, and adopts the runs of replicas that have gone."""

import asyncio
import logging
import time

from app.domain.errors import Unavailable
from app.runs.runner import Runner
from app.runs.services import Services
from app.store import runs
from app.telemetry.logs import log

_MAX_TICK_SECONDS = 0.25
_ADOPTIONS_PER_TICK = 100


class Leases:
    def __init__(self, services: Services, runner: Runner) -> None:
        self._db = services.db
        self._lease_seconds = services.settings.lease_seconds
        self._runner = runner
        self._in_touch_since: float | None = None
        self._heard_at = 0.0

    async def keep(self) -> None:
        while True:
            try:
                await self._tick()
            except Unavailable:
                if self._in_touch_since is not None:
                    log("database.unavailable", logging.WARNING)
                self._in_touch_since = None
            except Exception as error:
                log("leases.broke", logging.ERROR, error=error)
            await asyncio.sleep(min(_MAX_TICK_SECONDS, self._lease_seconds / 8))

    async def _tick(self) -> None:
        for id in await runs.cancel_requests(self._db):
            if live := self._runner.live.get(id):
                live.journal.signal(cancelled=True)
        await self._renew()
        from_the_silent = self._seconds_in_touch() >= self._lease_seconds
        if (room := self._runner.room) > 0:
            asked_at = time.monotonic()
            limit = min(room, _ADOPTIONS_PER_TICK)
            for claim in await runs.adopt(
                self._db, self._lease_seconds, limit, from_the_silent=from_the_silent
            ):
                log("run.adopted", run_id=claim.run.id)
                self._runner.resume(claim, asked_at)

    def _seconds_in_touch(self) -> float:
        """For how long the database has answered without a gap.

        Until that is a whole lease, a silent replica may be alive and merely cut off, as we were.
        """
        now = time.monotonic()
        if self._in_touch_since is None or now - self._heard_at > self._lease_seconds / 2:
            self._in_touch_since = now
        self._heard_at = now
        return now - self._in_touch_since

    async def _renew(self) -> None:
        asked_at = time.monotonic()
        due = {
            live.journal.claim.owner: live.journal
            for live in self._runner.live.values()
            if live.journal.lease_until - asked_at < self._lease_seconds * 0.75
        }
        if not due:
            return
        for owner in await runs.renew(self._db, list(due), self._lease_seconds):
            due.pop(owner).lease_until = asked_at + self._lease_seconds
        if due:  # ended, in mid-commit, or adopted
            owners = await runs.owners_of(self._db, [journal.run.id for journal in due.values()])
            for owner, journal in due.items():
                if owners.get(journal.run.id) != owner:
                    journal.signal(lost=True)
