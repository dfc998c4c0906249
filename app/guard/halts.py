"""A halt passes the lock, so it can overtake the very write that it must stop. Then it is sent again."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace

from app.domain.calls import CallStatus, RequestState
from app.domain.errors import Unavailable
from app.guard.attempt import Attempt, Ending, records_of
from app.guard.sequence import Sequence
from app.store import calls, stops

_LOOK_SECONDS = 0.25
_POLL_SECONDS = 0.05


async def send_halt(attempt: Attempt) -> Ending:
    return await _send_until_last(attempt, Sequence(attempt).send)


async def resend_halt(attempt: Attempt) -> Ending:
    """For an adopter, who cannot know that the stop went out, or that it was the last word."""
    journal = attempt.journal
    await journal.patiently(lambda: journal.commit(attempt.gate(spend=True)))  # stops what began meanwhile
    return await _send_until_last(attempt, lambda: _repeat(attempt))


async def _send_until_last(attempt: Attempt, send: Callable[[], Awaitable[Ending]]) -> Ending:
    overtaken = await _about_to_overtake(attempt)
    ending = await send()
    if overtaken is not None and not overtaken:
        return ending

    await attempt.journal.persist()
    await _outwait(attempt, overtaken)
    return await _repeat(attempt)


async def _repeat(attempt: Attempt) -> Ending:
    first_index = len(attempt.call.requests)
    attempt.update(requests=attempt.call.requests + records_of(attempt.order.plan))
    again = await Sequence(attempt, first_index).send()
    if again.status is CallStatus.SUCCEEDED or attempt.call.cleared_at is None:
        return again
    # An earlier stop may have acted, and a write may have started the machine after it.
    return replace(again, status=CallStatus.UNKNOWN)


async def _about_to_overtake(attempt: Attempt) -> set[str] | None:
    """The writes that are in the air. None if the database is too slow to say: a halt waits for nothing."""
    found: set[str] | None = None

    async def look() -> None:
        nonlocal found
        with suppress(Unavailable):
            await stops.outwait_clearings(attempt.plant.db, _LOOK_SECONDS)
            found = await _unanswered_writes(attempt)

    await asyncio.wait([attempt.journal.in_background(look())], timeout=_LOOK_SECONDS)
    return found


async def _outwait(attempt: Attempt, overtaken: Collection[str] | None) -> None:
    journal = attempt.journal
    if overtaken is None:
        await journal.patiently(lambda: stops.outwait_clearings(attempt.plant.db, seconds=5))
        overtaken = await journal.patiently(lambda: _unanswered_writes(attempt))
    while not (await journal.patiently(lambda: _unanswered_writes(attempt))).isdisjoint(overtaken):
        await journal.confirm_owner()
        await asyncio.sleep(_POLL_SECONDS)


async def _unanswered_writes(attempt: Attempt) -> set[str]:
    assert attempt.call.device
    tools = attempt.registry.tools
    return {
        call.id
        for call in await calls.writes_under_way(attempt.plant.db, attempt.call.device)
        if not (call.name in tools and tools[call.name].halt)
        and any(
            request.state is RequestState.CLEARED and request.duration_ms is None and not request.final
            for request in call.requests
        )
    }
