"""One request to a device, or one run of a function, and what its answer means."""

import asyncio
import logging
import time
from dataclasses import replace

from app.config.expressions import ExpressionError
from app.devices.device import Device
from app.devices.requests import DeviceRequest, Outcome, Reply
from app.domain.access import Access
from app.domain.calls import CallStatus, RequestRecord, RequestState
from app.domain.errors import Error, Refused
from app.domain.values import clean_text, shorten
from app.guard.attempt import Ending
from app.guard.journal import Journal
from app.guard.plant import Plant
from app.guard.scope import Order
from app.telemetry import metrics
from app.telemetry.logs import log
from app.tools.device_action import DeviceAction
from app.tools.functions import FunctionAction
from app.tools.images import looks_like_image

_RECORDED_REPLY_BYTES = 2000
_PROBLEM_CODES = {
    Outcome.UNREACHED: "device_unreachable",
    Outcome.REFUSED: "device_refused",
    Outcome.UNCLEAR: "no_clear_answer",
}


async def send(plant: Plant, journal: Journal, tool: str, device: Device, request: DeviceRequest) -> Reply:
    reply = await plant.client.send(device, request)
    journal.outside_seconds += reply.duration_ms / 1000
    metrics.DEVICE_SECONDS.labels(tool).observe(reply.duration_ms / 1000)
    return reply


def objection(order: Order | None, reply: Reply) -> Error | None:
    """Why this reply does not count as accepted, if it does not."""
    if reply.outcome is not Outcome.ACCEPTED:
        return Error(_PROBLEM_CODES[reply.outcome], reply.problem or "")
    if order and order.device and isinstance(order.tool.action, DeviceAction):
        reason = order.tool.action.objection(order.device, reply, order.args)
        return Error("not_ok", reason) if reason else None
    return None


def answered(request: RequestRecord, reply: Reply, accepted: bool) -> RequestRecord:
    # A `finally` stays cleared: it is still owed.
    if reply.outcome is Outcome.UNREACHED and not request.final:
        return replace(request, state=RequestState.NOT_SENT, duration_ms=reply.duration_ms)
    if reply.status_code is None:  # a repeated `finally` must not keep an earlier answer
        return replace(
            request, state=RequestState.CLEARED, status_code=None, duration_ms=reply.duration_ms, reply=None
        )
    head = replace(reply, content=reply.content[:_RECORDED_REPLY_BYTES])
    return replace(
        request,
        state=RequestState.ANSWERED,
        status_code=reply.status_code,
        duration_ms=reply.duration_ms,
        reply=None if reply.broken or looks_like_image(reply.content) else head.text,
        accepted=accepted,
    )


def result_of(order: Order, reply: Reply) -> Ending:
    """What the last reply gives, once every request was accepted."""
    action = order.tool.action
    assert order.device and isinstance(action, DeviceAction)
    if action.returns_image or (action.config.result is None and looks_like_image(reply.content)):
        return Ending(CallStatus.SUCCEEDED, image=reply.content, acted=True, whole=True)
    try:
        output = action.output(order.device, reply, order.args)
    except ExpressionError as error:
        problem = f"The reply {shorten(reply.text, 200)!r} could not be read: {error}"
        return Ending(CallStatus.FAILED, Error("bad_result", problem), acted=True)
    return Ending(CallStatus.SUCCEEDED, output=output, acted=True, whole=True)


async def run_function(journal: Journal, order: Order) -> Ending:
    tool = order.tool
    assert isinstance(tool.action, FunctionAction)
    # A write that broke off may have done any part of its work.
    broken = CallStatus.UNKNOWN if tool.access is Access.WRITE else CallStatus.FAILED
    started = time.monotonic()
    try:
        async with asyncio.timeout(tool.timeout_seconds) as timeout:
            output = await tool.action.run(order.args)
    except Refused as refusal:
        return Ending(CallStatus.FAILED, Error("refused", clean_text(str(refusal))))
    except (Exception, SystemExit) as error:
        if timeout.expired():
            problem = Error("timeout", f"No result came within {tool.timeout_seconds:g} s.")
        else:
            log("function.raised", logging.WARNING, error=error, run_id=journal.run.id, tool=tool.name)
            problem = Error("function_error", shorten(clean_text(f"{type(error).__name__}: {error}"), 1000))
        return Ending(broken, problem, whole=True)
    finally:
        journal.outside_seconds += time.monotonic() - started
    if isinstance(output, bytes):
        return Ending(CallStatus.SUCCEEDED, image=output, acted=True, whole=True)
    return Ending(CallStatus.SUCCEEDED, output=output, acted=True, whole=True)
