"""Ids that sort by the time they were made, so a primary key also gives order and time ranges."""

import secrets
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TIME_DIGITS = 15
_last_microseconds = 0


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    global _last_microseconds
    _last_microseconds = max(_last_microseconds + 1, time.time_ns() // 1000)
    return f"{prefix}_{_last_microseconds:0{_TIME_DIGITS}x}{secrets.token_hex(7)}"


def time_of(id: str) -> datetime:
    return _EPOCH + int(id.partition("_")[2][:_TIME_DIGITS], 16) * _MICROSECOND


def first_id_at(prefix: str, moment: datetime) -> str:
    """A bound that sorts after every id made before `moment`, and before all others."""
    return f"{prefix}_{max(0, (moment - _EPOCH) // _MICROSECOND):0{_TIME_DIGITS}x}"
