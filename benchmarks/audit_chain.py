"""Measures sealing, `audit verify` and `audit export`, on an empty database that it fills.

DEVICEGATE_DATABASE_URL=sqlite:///scratch.db python -m benchmarks.audit_chain 1000000
"""

import asyncio
import os
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from sqlalchemy import insert, select

from app.audit.sealer import seal
from app.config.settings import Settings
from app.domain.access import Access
from app.domain.calls import CallStatus, Reading, RequestRecord, RequestState, ToolCall
from app.domain.ids import new_id, now
from app.store.database import Database
from app.store.migrate import migrate
from app.store.rows import row_of
from app.store.tables import audit_queue, tool_calls

CALLS_PER_PASS = 200  # what a sealer finds each second behind a busy replica
SECRET = "the benchmark's secret"


def a_verified_write(at: datetime) -> ToolCall:
    url = "http://deviceshifu-led.deviceshifu.svc.cluster.local/number"
    request = RequestRecord(
        "POST", url, '{"value":7}', "application/json", False, RequestState.ANSWERED, 200, 3.2, "", True
    )
    ids = new_id("call"), new_id("run"), new_id("ses")
    return ToolCall(*ids, "line-service", "set_led", "led", Access.WRITE, {"num": 7}, {}, at, "0" * 64).ended(
        CallStatus.SUCCEEDED,
        verified=True,
        requests=(request,),
        readings=(Reading("verify", "get_led", "led", {}, 7, held=True),),
        cleared_at=at,
    )


async def fill_and_seal(calls: int) -> float:
    """Returns this process's CPU seconds in the sealer."""
    settings = Settings(audit_secret=SECRET)
    db = Database(settings)
    await migrate(db)
    if await db.rows(select(tool_calls.c.id).limit(1)):
        await db.close()
        sys.exit("This database holds tool calls. Name an empty one.")
    rows = [row_of(a_verified_write(now())) for _ in range(CALLS_PER_PASS)]
    cpu_seconds = 0.0
    for _ in range(calls // CALLS_PER_PASS):
        for row in rows:
            row["id"] = new_id("call")
        async with db.transaction() as connection:
            await connection.execute(insert(tool_calls), rows)
            await connection.execute(
                insert(audit_queue), [{"kind": "tool_call", "subject": row["id"]} for row in rows]
            )
        before = time.process_time()
        await seal(db, settings)
        cpu_seconds += time.process_time() - before
    await db.close()
    return cpu_seconds


def measure(command: str) -> str:
    started = time.monotonic()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("devicegate"), "audit", command],
        env=os.environ | {"DEVICEGATE_AUDIT_SECRET": SECRET},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"audit {command} failed.")
    return (
        f"{command}: {time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU,"
        f" peak {usage.ru_maxrss / 1024:.0f} MiB"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or "DEVICEGATE_DATABASE_URL" not in os.environ:
        sys.exit(__doc__)
    calls = max(1, int(sys.argv[1]) // CALLS_PER_PASS) * CALLS_PER_PASS
    print(f"seal: {asyncio.run(fill_and_seal(calls)) / calls * 1e6:.0f} µs of CPU a call", flush=True)
    print(measure("verify"), measure("export"), sep="\n")
