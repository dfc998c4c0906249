"""The audit chain's queries.

The database itself renders a call as JSON, from the stored text. So sealing parses nothing, and
verifying compares bytes that no library's upgrade can format differently.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from operator import itemgetter

from sqlalchemy import insert, inspect, text
from sqlalchemy.ext.asyncio import AsyncConnection

from app.domain.chain import Entry, Head
from app.store.database import Database, DatabaseError, Row
from app.store.tables import DOCUMENT, TIME, audit_entries, tool_calls

_SEALER_LOCK = 0x6465_7669_6365_02
_BATCH_ROWS = 500
_BATCH_BYTES = 2 * 1024 * 1024

# Spelt out, since a change here makes every earlier entry differ from its call.
SEALED_COLUMNS = (
    *("id", "run_id", "session_id", "caller", "name", "device", "access", "arguments", "metadata"),
    *("created_at", "tool_digest", "status", "output", "error", "verified", "readings", "requests"),
    *("attachments", "approved_by", "rejected_by", "reviewable", "unresolved", "unsettles"),
    *("cleared_at", "ended_at"),
)
# The kinds of entry that a row of tool_calls must keep matching, and when it must have one.
_DUE = {
    "tool_call": "c.ended_at IS NOT NULL OR c.status NOT IN"
    " ('queued', 'running', 'awaiting_approval', 'awaiting_result')",
    "resolution": "c.resolution IS NOT NULL",
    "late_result": "c.late_result IS NOT NULL",
}
CALL_KINDS = tuple(_DUE)


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    subject: str
    record: str


@dataclass(frozen=True, slots=True)
class Comparison:
    """An entry, and what its row of tool_calls says now if that is something else."""

    entry: Entry
    differs: bool
    current: str | None  # None if the row is gone


async def open_for_reading(db: Database) -> None:
    """Connect, and neither create nor migrate anything."""
    if db.file and not db.file.is_file():
        raise DatabaseError(f"There is no database at {db.file}. Set DEVICEGATE_DATABASE_URL.")
    await db.connect()
    async with db.engine.connect() as connection:
        db.ready = await connection.run_sync(lambda sync: inspect(sync).has_table(audit_entries.name))
    if not db.ready:
        raise DatabaseError("This database has no table audit_entries. Check DEVICEGATE_DATABASE_URL.")


async def seal_batch(
    db: Database, chained: Callable[[Head, Sequence[Event]], Sequence[Entry]]
) -> tuple[Sequence[Entry], bool]:
    """Move the oldest queued events into the chain. Returns the new entries, and whether more may wait."""
    waiting = await db.rows(text(_queue_sizes(db.is_postgres)))
    if not waiting:
        return (), False
    last = _last_of_batch(waiting)
    more = len(waiting) == _BATCH_ROWS or last != waiting[-1]["number"]
    async with db.transaction() as connection:
        events = await _take(db, connection, last)
        if not events:  # another replica was quicker
            return (), more
        newest = text("SELECT number, hash FROM audit_entries ORDER BY number DESC LIMIT 1")
        entries = chained(Head(*(await connection.execute(newest)).first() or ()), events)
        await connection.execute(insert(audit_entries), [vars(entry) for entry in entries])
    return entries, more


async def _take(db: Database, connection: AsyncConnection, last: int) -> list[Event]:
    """Become the one sealer until the commit, and take the events up to that number off the queue."""
    of_call = f"SELECT {_record(db.is_postgres, 'audit_queue.kind')} FROM tool_calls c WHERE c.id = subject"
    columns = f"number, kind, subject, coalesce(CAST(details AS text), ({of_call}), 'null')"
    batch, bound = "FROM audit_queue WHERE number <= :last", {"last": last}
    if db.is_postgres:
        await connection.execute(text(f"SELECT pg_advisory_xact_lock({_SEALER_LOCK})"))
        # In one statement, since an event with a lower number may commit at any moment.
        rows = (await connection.execute(text(f"DELETE {batch} RETURNING {columns}"), bound)).all()
    else:  # one connection, so nothing comes between; and under RETURNING it would scan every call
        rows = (await connection.execute(text(f"SELECT {columns} {batch}"), bound)).all()
        await connection.execute(text(f"DELETE {batch}"), bound)
    return [Event(*row[1:]) for row in sorted(rows, key=itemgetter(0))]


async def queued(db: Database) -> int:
    [row] = await db.rows(text("SELECT count(*) AS events FROM audit_queue"))
    return int(row["events"])


async def entries(db: Database, after: int | None = None) -> AsyncIterator[Entry]:
    query = "SELECT * FROM audit_entries WHERE number BETWEEN :first AND :last ORDER BY number"
    async for row in _batched(db, query, after):
        yield Entry(**row)


async def comparisons(db: Database) -> AsyncIterator[Comparison]:
    query = f"""
        SELECT e.*, CASE WHEN kind IN {CALL_KINDS} THEN (
            SELECT coalesce(nullif(coalesce({_record(db.is_postgres, "e.kind")}, 'null'), e.record), '')
            FROM tool_calls c WHERE c.id = e.subject
        ) ELSE '' END AS current
        FROM audit_entries e WHERE number BETWEEN :first AND :last ORDER BY number
    """
    async for row in _batched(db, query, None):
        fields = dict(row)
        current = fields.pop("current")
        yield Comparison(Entry(**fields), current != "", current)


async def first_unchained(db: Database, kind: str) -> str | None:
    """The first call that should have an entry of this kind, and has none either sealed or queued."""
    # One statement, so one snapshot: an event that is being sealed is seen in one place or the other.
    query = f"""
        SELECT min(c.id) AS id FROM tool_calls c
        LEFT JOIN audit_entries e ON e.subject = c.id AND e.kind = :kind
        LEFT JOIN audit_queue q ON q.subject = c.id AND q.kind = :kind
        WHERE ({_DUE[kind]}) AND e.subject IS NULL AND q.subject IS NULL
    """
    [row] = await db.rows(text(query), kind=kind)
    return row["id"] and str(row["id"])


async def _batched(db: Database, query: str, after: int | None) -> AsyncIterator[Row]:
    """Entries never change, so short statements do: no snapshot is held against a running gateway."""
    size = "octet_length(record)" if db.is_postgres else "length(CAST(record AS blob))"
    sizes = text(
        f"SELECT number, {size} AS size FROM audit_entries"
        f" WHERE number > :after ORDER BY number LIMIT {_BATCH_ROWS}"
    )
    after = -(2**63) if after is None else after
    while batch := await db.rows(sizes, after=after):
        after = _last_of_batch(batch)
        for row in await db.rows(text(query), first=batch[0]["number"], last=after):
            yield row


def _last_of_batch(rows: Sequence[Row]) -> int:
    """One reply of a device can be many megabytes, so a batch is bounded by bytes too."""
    totals = accumulate(row["size"] or 0 for row in rows)
    last = next((row for row, total in zip(rows, totals, strict=True) if total >= _BATCH_BYTES), rows[-1])
    return int(last["number"])


@cache
def _queue_sizes(postgres: bool) -> str:
    size = "pg_column_size(c.{})" if postgres else "length(CAST(c.{} AS blob))"
    columns = ("arguments", "metadata", "output", "readings", "requests", "late_result")
    total = " + ".join(f"coalesce({size.format(column)}, 0)" for column in columns)
    return f"""
        SELECT number, (SELECT {total} FROM tool_calls c WHERE c.id = subject) AS size
        FROM audit_queue ORDER BY number LIMIT {_BATCH_ROWS}
    """


@cache
def _record(postgres: bool, kind: str) -> str:
    """SQL for what an entry of that kind says of the call `c`."""
    members = " || ',' || ".join(
        f"""'"{name}":' || coalesce({_as_json(postgres, name)}, 'null')""" for name in SEALED_COLUMNS
    )
    return f"""CASE {kind}
        WHEN 'tool_call' THEN '{{' || {members} || '}}'
        WHEN 'resolution' THEN CASE WHEN NOT c.unresolved THEN CAST(c.resolution AS text) END
        WHEN 'late_result' THEN CAST(c.late_result AS text)
    END"""


def _as_json(postgres: bool, name: str) -> str:
    value, column_type = f"c.{name}", tool_calls.c[name].type
    if name == "unresolved":  # as it was when the call ended, which a resolution does not change
        value = "(c.unresolved OR c.resolution IS NOT NULL)"
    if column_type is DOCUMENT:
        return f"CAST({value} AS text)"
    if column_type is TIME:
        if postgres:
            value = rf"""to_char({value} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24\:MI\:SS.US')"""
        return f"""'"' || replace({value}, ' ', 'T') || 'Z"'"""
    if column_type.python_type is bool:
        return f"CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"
    return f"CAST(to_json({value}) AS text)" if postgres else f"json_quote({value})"
