"""The commits of a run, in their portable form. `one_statement` has the common cases for Postgres."""

from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from app.domain.runs import RunStatus
from app.store import attachments, idempotency, one_statement, stops
from app.store.changes import ADDED_LATER, PROGRESS, Change, Gate, Opening, RateLimit, Receipt, Refusal
from app.store.database import Database
from app.store.rows import message_row, row_of
from app.store.tables import audit_queue, device_locks, messages, rate_uses, runs, sessions, tool_calls


async def open_run(db: Database, opening: Opening) -> datetime:
    """Store a new run, and return when it began.

    Raises `Duplicate` if its session is gone, busy or has newer messages, or its idempotency key is taken.
    """
    # A halt that arrives while the request is on its way to the database must count as later.
    began_at = db.time_of(opening.run.created_at)
    if db.is_postgres and not (opening.calls or opening.uploads):
        return await one_statement.open_run(db, opening, began_at)
    return await open_run_portably(db, opening, began_at)


async def commit(db: Database, change: Change) -> Receipt:
    if db.is_postgres and one_statement.covers(change):
        return await one_statement.commit(db, change)
    return await commit_portably(db, change)


async def open_run_portably(db: Database, opening: Opening, began_at: datetime) -> datetime:
    run = opening.run
    async with db.transaction() as connection:
        await idempotency.keep(connection, opening.idempotency, run.id)
        inserted = insert(runs).values(
            **row_of(run),
            owner=opening.owner,
            version=0,
            cancel_requested=False,
            # An estimate that is late must not put the run after its own halt.
            began_at=func.least(began_at, db.clock()) if db.is_postgres else began_at,
            lease_until=db.clock(opening.lease_seconds),
            deadline_at=db.clock(opening.deadline_seconds),
        )
        stored: datetime = (await connection.execute(inserted.returning(runs.c.began_at))).scalar_one()
        if opening.messages:
            await connection.execute(
                insert(messages), [message_row(run.session_id, message) for message in opening.messages]
            )
        if opening.calls:
            await connection.execute(insert(tool_calls), [row_of(call) for call in opening.calls])
        await attachments.keep(db, connection, opening.uploads, run.caller)
        return stored


async def commit_portably(db: Database, change: Change) -> Receipt:
    fenced = (
        select(runs.c.cancel_requested)
        .where(runs.c.id == change.run.id, runs.c.owner == change.claim.owner)
        .where(runs.c.version <= change.version)
        .with_for_update(key_share=True)
    )
    async with db.transaction() as connection:
        cancel_requested = await connection.scalar(fenced)
        if cancel_requested is None:
            return Receipt(Refusal.LOST)
        if change.gate and cancel_requested:
            return Receipt(Refusal.CANCELLED)
        if change.gate and (refusal := await _pass_gate(db, connection, change, change.gate)):
            return Receipt(refusal)
        await _write_run(db, connection, change)
        await _write_messages(db, connection, change)
        await _write_calls(db, connection, change)
        return Receipt(wanted=await _release(connection, change))


async def _pass_gate(db: Database, connection: AsyncConnection, change: Change, gate: Gate) -> Refusal | None:
    if gate.halts and gate.device:
        await stops.mark_halted(db, connection, gate.device)
    if gate.stoppable and (stop := await stops.in_force(connection, gate.device, change.claim.began_at)):
        return stop
    # Locks come first: whatever their last holder did to the device is then visible.
    taken = await _take_locks(db, connection, gate, change.run.id)
    refusal = None
    if gate.settled and await _is_unsettled(connection, gate.settled):
        refusal = Refusal.UNSETTLED
    elif not taken:
        refusal = Refusal.BUSY
    elif gate.rate and not await _within_rate(db, connection, gate.rate, gate.holder):
        refusal = Refusal.RATE_LIMITED
    if refusal and gate.locks:
        await connection.execute(delete(device_locks).where(device_locks.c.holder == gate.holder))
    return refusal


async def _take_locks(db: Database, connection: AsyncConnection, gate: Gate, run_id: str) -> bool:
    if not gate.locks:
        return True
    # In one order everywhere, so that two calls never wait for each other.
    taking = db.insert(device_locks).values(
        [
            {"device": device, "holder": gate.holder, "run_id": run_id, "wanted": False}
            for device in sorted(gate.locks)
        ]
    )
    taking = taking.on_conflict_do_update(
        index_elements=["device"], set_={"wanted": device_locks.c.holder != gate.holder}
    )
    return set(await connection.scalars(taking.returning(device_locks.c.holder))) == {gate.holder}


async def _is_unsettled(connection: AsyncConnection, subject: str) -> bool:
    blocking = select(tool_calls.c.id).where(tool_calls.c.unresolved, tool_calls.c.unsettles == subject)
    return await connection.scalar(blocking.limit(1)) is not None


async def _within_rate(db: Database, connection: AsyncConnection, rate: RateLimit, call_id: str) -> bool:
    if db.is_postgres:  # functions and shared reads hold no device lock to take turns by
        await connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(rate.subject, 0))))
    uses = rate_uses.c.subject == rate.subject
    await connection.execute(delete(rate_uses).where(uses, rate_uses.c.used_at <= db.clock(-rate.seconds)))
    others = select(func.count()).where(uses, rate_uses.c.call_id != call_id)
    if (await connection.execute(others)).scalar_one() >= rate.calls:
        return False
    if rate.spend:
        use = db.insert(rate_uses).values(subject=rate.subject, call_id=call_id, used_at=db.clock())
        await connection.execute(use.on_conflict_do_nothing())
    return True


async def _write_run(db: Database, connection: AsyncConnection, change: Change) -> None:
    run = change.run
    values: dict[str, Any] = {column: getattr(run, column) for column in PROGRESS}
    if pause := change.pause:
        values |= {
            "status": RunStatus.WAITING,
            "lease_until": db.clock(pause.expires_in_seconds),
            "deadline_at": db.clock(pause.expires_in_seconds + pause.seconds_left),
        }
    await connection.execute(update(runs).where(runs.c.id == run.id).values(version=change.version, **values))
    if change.agent_state is not None:
        await connection.execute(
            update(sessions).where(sessions.c.id == run.session_id).values(agent_state=change.agent_state)
        )
    await attachments.keep(db, connection, change.uploads, run.caller)


async def _write_messages(db: Database, connection: AsyncConnection, change: Change) -> None:
    session_id = change.run.session_id
    if change.messages:
        await connection.execute(
            db.insert(messages).on_conflict_do_nothing(),
            [message_row(session_id, message) for message in change.messages],
        )
    if change.withheld:
        await connection.execute(
            update(messages)
            .where(messages.c.session_id == session_id, messages.c.position.in_(change.withheld))
            .values(withheld=True)
        )


async def _write_calls(db: Database, connection: AsyncConnection, change: Change) -> None:
    if not change.calls:
        return
    upsert = db.insert(tool_calls)
    upsert = upsert.on_conflict_do_update(
        index_elements=["id"],
        set_={column.name: column for column in upsert.excluded if column.name not in ("id", *ADDED_LATER)},
        where=tool_calls.c.ended_at.is_(None),
    )
    written = await connection.execute(
        upsert.returning(tool_calls.c.id, tool_calls.c.ended_at), [row_of(call) for call in change.calls]
    )
    if ended := [{"kind": "tool_call", "subject": id} for id, ended_at in written if ended_at]:
        await connection.execute(insert(audit_queue), ended)


async def _release(connection: AsyncConnection, change: Change) -> bool:
    if not change.released:
        return False
    released = delete(device_locks).where(device_locks.c.holder.in_(change.released))
    return any(await connection.scalars(released.returning(device_locks.c.wanted)))
