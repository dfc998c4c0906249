"""JSON logs. They carry ids, names and statuses; arguments, replies and text stay in the database."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from app.domain.values import Json, clean_text, dump_json

# Tasks inherit it, so a run's lines name the request that started it.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_logger = logging.getLogger("app")


def log(event: str, level: int = logging.INFO, *, error: BaseException | None = None, **fields: Json) -> None:
    if _logger.isEnabledFor(level):
        # Made by hand, to skip the walk up the stack that `Logger.log` does for each line.
        exc_info = None if error is None else (type(error), error, error.__traceback__)
        _logger.handle(_logger.makeRecord("app", level, "", 0, event, (), exc_info, extra={"fields": fields}))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": clean_text(record.getMessage()),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.name != _logger.name:
            line["logger"] = record.name
        if record.exc_info and record.exc_info[1]:
            is_our_fault = record.levelno >= logging.ERROR
            text = self.formatException(record.exc_info) if is_our_fault else _whereabouts(record.exc_info[1])
            line["exception"] = clean_text(text)
        return dump_json({key: value for key, value in line.items() if value is not None})


def _whereabouts(error: BaseException) -> str:
    """Without its message: a tool's or an agent's can quote arguments, or a URL with a token in it."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames]
    return "\n".join([*places, type(error).__name__])


def log_as_json(level: str) -> None:
    """Libraries only get to warn: below that, they log URLs and bodies."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())
