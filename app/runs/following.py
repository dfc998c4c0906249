"""Waiting for a run and watching it, from the replica that advances it or from any other."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from app.domain.calls import CallStatus, ToolCall
from app.domain.errors import NotFound, Unavailable
from app.domain.ids import time_of
from app.domain.runs import Report, RunStatus
from app.runs.live import LiveRun
from app.runs.runner import Runner
from app.store import runs, sessions
from app.store.database import Database

_POLL_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class TextDelta:
    message_id: str
    text: str


# A name, and what it is about.
Event = tuple[str, Report | ToolCall | TextDelta]


class Following:
    def __init__(self, db: Database, runner: Runner) -> None:
        self._db = db
        self._runner = runner

    async def report(self, run_id: str) -> Report:
        report = await runs.report(self._db, run_id)
        if report is None:
            raise NotFound("There is no such run. Its session may have been deleted.")
        return report

    async def wait(self, run_id: str, seconds: float, *, past_approval: bool = False) -> Report:
        """The run once it has ended or is waiting, or as it stands when the time is up.

        With `past_approval`, a wait for an approver is waited out too: the caller has nothing to do in it.
        """
        give_up_at = time.monotonic() + seconds
        report = None
        while True:
            if live := self._runner.live.get(run_id):
                with suppress(TimeoutError):
                    async with asyncio.timeout(give_up_at - time.monotonic()):
                        await live.done.wait()
                report = live.journal.committed
            if report is None or not live or not live.journal.knows_calls:
                report = await self._look(run_id, report)
            left = give_up_at - time.monotonic()
            if left <= 0 or self._runner.draining or _is_at_rest(report, past_approval):
                return report
            await asyncio.sleep(min(left, _POLL_SECONDS))

    async def events(self, run_id: str) -> AsyncIterator[Event]:
        """Opens with the run as it stands, then gives what changes. Each text is given from its start."""
        live = self._watch(run_id)
        report = live.journal.committed if live else await self.report(run_id)
        texts = dict(live.texts) if live else {}
        told = _Told({call.id: call for call in report.calls})
        yield "run.started", report
        while True:
            if live := self._watch(run_id) or (live if live and live.journal.committed != report else None):
                changed, report, texts = live.changed, live.journal.committed, dict(live.texts)
            else:
                report = await self._look(run_id, report)
                with suppress(Unavailable):
                    texts = await sessions.texts_of_run(self._db, report.run)
            for event in told.news(report, texts):
                yield event
            if report.run.status is not RunStatus.RUNNING:
                yield "run.waiting" if report.run.status is RunStatus.WAITING else "run.finished", report
                return
            if live and not live.done.is_set():
                await changed.wait()
            elif not live and self._runner.draining:
                return  # the client reconnects to another replica
            elif not live:
                await asyncio.sleep(_POLL_SECONDS)

    def _watch(self, run_id: str) -> LiveRun | None:
        live = self._runner.live.get(run_id)
        if live is None:
            return None
        live.streams = True
        return live if live.journal.knows_calls else None

    async def _look(self, run_id: str, last: Report | None) -> Report:
        """An outage must not turn a run that was accepted into an error, which would invite a retry."""
        try:
            return await self.report(run_id)
        except Unavailable:
            if last is None:
                raise
            return last


def _is_at_rest(report: Report, past_approval: bool) -> bool:
    if past_approval and any(call.status is CallStatus.AWAITING_APPROVAL for call in report.calls):
        return False
    return report.run.status is not RunStatus.RUNNING


class _Told:
    """What one follower has been told so far."""

    def __init__(self, calls: dict[str, ToolCall]) -> None:
        self._calls = calls
        self._characters: dict[str, int] = {}

    def news(self, report: Report, texts: Mapping[str, str]) -> Iterator[Event]:
        news: dict[str, Event] = {}
        for id, text in texts.items():
            if fresh := text[self._characters.get(id, 0) :]:
                self._characters[id] = len(text)
                news[id] = "text.delta", TextDelta(id, fresh)
        for call in report.calls:
            if self._calls.get(call.id) != call:
                self._calls[call.id] = call
                news[call.id] = "tool_call.updated", call
        return (news[id] for id in sorted(news, key=time_of))
