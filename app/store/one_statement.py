"""The commits of an ordinary turn, each as one Postgres statement and so one round trip.

They must do exactly what `commits` does portably; a test holds the two forms together.
"""

from datetime import datetime

from app.domain.runs import Session
from app.domain.values import dump_json
from app.store.changes import ADDED_LATER, PROGRESS, Change, Idempotency, Opening, Receipt, Refusal
from app.store.database import Database
from app.store.rows import message_row, row_of
from app.store.tables import ALL_DEVICES, runs, tool_calls

_KEEP_KEY = "INSERT INTO idempotency_keys SELECT $1::text, $2, $3 WHERE $1 IS NOT NULL"

_CREATE_SESSION = f"""
WITH key AS ({_KEEP_KEY})
INSERT INTO sessions SELECT * FROM json_populate_record(NULL::sessions, $4)
"""

_OPENING = {
    "owner": "$6",
    "version": "0",
    "cancel_requested": "false",
    "began_at": "least($7, clock_timestamp())",
    "lease_until": "clock_timestamp() + make_interval(secs => $8)",
    "deadline_at": "clock_timestamp() + make_interval(secs => $9)",
}
_RUN_COLUMNS = runs.c.keys()
_OPEN_RUN = f"""
WITH key AS ({_KEEP_KEY}),
message AS (INSERT INTO messages SELECT * FROM json_populate_recordset(NULL::messages, $4))
INSERT INTO runs ({", ".join(_RUN_COLUMNS)})
SELECT {", ".join(_OPENING.get(column, f"new.{column}") for column in _RUN_COLUMNS)}
FROM json_populate_record(NULL::runs, $5) AS new
RETURNING began_at
"""

_CALL_COLUMNS = [column.name for column in tool_calls.c if column.name not in ("id", *ADDED_LATER)]
_COMMIT = f"""
WITH fence AS (
    SELECT cancel_requested FROM runs WHERE id = $1 AND owner = $2 AND version <= $3 FOR NO KEY UPDATE
), stop AS (
    SELECT coalesce(halted_at >= $8, false) AS halted FROM device_stops
    WHERE $7 AND device IN ('{ALL_DEVICES}', $6) AND (frozen OR halted_at >= $8) FOR SHARE
), checked AS (
    SELECT CASE
        WHEN NOT EXISTS (SELECT FROM fence) THEN '{Refusal.LOST}'
        WHEN $4::text IS NOT NULL AND (SELECT cancel_requested FROM fence) THEN '{Refusal.CANCELLED}'
        WHEN EXISTS (SELECT FROM stop WHERE halted) THEN '{Refusal.HALTED}'
        WHEN EXISTS (SELECT FROM stop) THEN '{Refusal.FROZEN}'
    END AS refusal
), taken AS (
    INSERT INTO device_locks SELECT $5::text, $4, $1, false FROM checked
    WHERE refusal IS NULL AND $5 IS NOT NULL
    ON CONFLICT (device) DO UPDATE SET wanted = device_locks.holder <> $4
    RETURNING holder
), verdict AS (
    SELECT coalesce(refusal, (SELECT '{Refusal.BUSY}' FROM taken WHERE holder <> $4)) AS refusal FROM checked
), passed AS (
    SELECT FROM verdict WHERE refusal IS NULL
), run AS (
    UPDATE runs SET version = $3, {", ".join(f"{column} = new.{column}" for column in PROGRESS)}
    FROM passed, json_populate_record(NULL::runs, $9) AS new WHERE runs.id = $1
), message AS (
    INSERT INTO messages SELECT new.* FROM passed, json_populate_recordset(NULL::messages, $10) AS new
    ON CONFLICT DO NOTHING
), call AS (
    INSERT INTO tool_calls SELECT new.* FROM passed, json_populate_recordset(NULL::tool_calls, $11) AS new
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _CALL_COLUMNS)}
    WHERE tool_calls.ended_at IS NULL
    RETURNING id, ended_at
), audit AS (
    INSERT INTO audit_queue (kind, subject) SELECT 'tool_call', id FROM call WHERE ended_at IS NOT NULL
), released AS (
    DELETE FROM device_locks USING passed WHERE $12::text IS NOT NULL AND holder = $12 RETURNING wanted
)
SELECT refusal, EXISTS (SELECT FROM released WHERE wanted) AS wanted FROM verdict
"""


def covers(change: Change) -> bool:
    """One statement sees one snapshot, so checks that must follow a lock need the portable form."""
    gate = change.gate
    if gate and (gate.settled or gate.rate or gate.halts or len(gate.locks) + len(change.released) > 1):
        return False
    return len(change.released) <= 1 and not (
        change.uploads or change.withheld or change.pause or change.agent_state is not None
    )


async def create_session(db: Database, session: Session, idempotency: Idempotency | None) -> None:
    await db.raw_rows(_CREATE_SESSION, *_key(idempotency, session.id), dump_json(row_of(session)))


async def open_run(db: Database, opening: Opening, began_at: datetime) -> datetime:
    run = opening.run
    [row] = await db.raw_rows(
        _OPEN_RUN,
        *_key(opening.idempotency, run.id),
        dump_json([message_row(run.session_id, message) for message in opening.messages]),
        dump_json(row_of(run)),
        opening.owner,
        began_at,
        opening.lease_seconds,
        opening.deadline_seconds,
    )
    stored: datetime = row["began_at"]
    return stored


async def commit(db: Database, change: Change) -> Receipt:
    run, gate = change.run, change.gate
    [row] = await db.raw_rows(
        _COMMIT,
        run.id,
        change.claim.owner,
        change.version,
        gate and gate.holder,
        gate.locks[0] if gate and gate.locks else None,
        gate and gate.device,
        gate is not None and gate.stoppable,
        change.claim.began_at,
        dump_json({column: getattr(run, column) for column in PROGRESS}),
        dump_json([message_row(run.session_id, message) for message in change.messages]),
        dump_json([row_of(call) for call in change.calls]),
        change.released[0] if change.released else None,
    )
    return Receipt(row["refusal"] and Refusal(row["refusal"]), row["wanted"])


def _key(idempotency: Idempotency | None, object_id: str) -> tuple[str | None, str | None, str]:
    return (
        (idempotency.digest, idempotency.body_digest, object_id) if idempotency else (None, None, object_id)
    )
