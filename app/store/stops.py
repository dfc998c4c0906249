"""Freezes and halts: the marks that stop writes on every replica."""

from datetime import datetime

from sqlalchemy import insert, or_, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from app.domain.ids import now
from app.store.changes import Refusal
from app.store.database import Database
from app.store.tables import ALL_DEVICES, audit_queue, device_stops

# Each clearing reads this table FOR SHARE, so it holds a table lock from before its snapshot until
# its commit. Passing through a conflicting lock outwaits them all, and lets a backup go on.
_OUTWAIT_CLEARINGS = """
DO $$ BEGIN SET LOCAL lock_timeout = {milliseconds}; LOCK TABLE device_stops IN EXCLUSIVE MODE; END $$
"""


async def in_force(connection: AsyncConnection, device: str | None, began_at: datetime) -> Refusal | None:
    """What stops a run that began at that time from writing to this device."""
    halted = device_stops.c.halted_at >= began_at
    stops = select(halted).where(
        device_stops.c.device.in_([ALL_DEVICES, device or ALL_DEVICES]), or_(device_stops.c.frozen, halted)
    )
    found = list(await connection.scalars(stops.with_for_update(read=True)))
    if not found:
        return None
    return Refusal.HALTED if any(found) else Refusal.FROZEN


async def look(db: Database, device: str | None, began_at: datetime) -> Refusal | None:
    async with db.transaction() as connection:
        return await in_force(connection, device, began_at)


async def mark_halted(db: Database, connection: AsyncConnection, device: str) -> None:
    mark = db.insert(device_stops).values(device=device, frozen=False, halted_at=db.clock())
    await connection.execute(
        mark.on_conflict_do_update(index_elements=["device"], set_={"halted_at": db.clock()})
    )


async def outwait_clearings(db: Database, seconds: float) -> None:
    """Return once no clearing that missed the last mark can still commit. Raises `Unavailable` if late."""
    if db.is_postgres:
        await db.rows(text(_OUTWAIT_CLEARINGS.format(milliseconds=int(seconds * 1000))))


async def set_frozen(db: Database, device: str | None, frozen: bool, caller: str) -> None:
    """Freeze or unfreeze one device, or all. Once a freeze returns, no replica clears another write."""
    subject = device or ALL_DEVICES
    mark = db.insert(device_stops).values(device=subject, frozen=frozen)
    async with db.transaction() as connection:
        await connection.execute(
            mark.on_conflict_do_update(index_elements=["device"], set_={"frozen": frozen})
        )
        await connection.execute(
            insert(audit_queue).values(
                kind="freeze", subject=subject, details={"frozen": frozen, "caller": caller, "at": now()}
            )
        )
    if frozen:
        await outwait_clearings(db, seconds=8)


async def frozen(db: Database) -> tuple[bool, set[str]]:
    """Whether the global freeze is on, and which devices have a freeze of their own."""
    devices = {row["device"] for row in await db.rows(select(device_stops).where(device_stops.c.frozen))}
    return ALL_DEVICES in devices, devices - {ALL_DEVICES}
