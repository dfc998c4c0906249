"""The calls of one model message: recorded together, then performed in order, halts first."""

from collections.abc import Sequence

from app.domain.calls import ToolCall
from app.domain.errors import Error
from app.domain.values import parse_json, shorten
from app.guard.denials import SKIPPED
from app.guard.door import Guard
from app.guard.journal import Journal
from app.guard.scope import Scope
from app.llm.model import ModelReply
from app.runs.services import Waiting

_TOO_MANY = Error("skipped", "The run has made as many tool calls as it may.")
_UNWANTED = Error("forbidden", "No tool may be called now: `tool_choice` is `none`.")
_KEPT_ARGUMENT_CHARACTERS = 16_000


def record_calls(
    journal: Journal, scope: Scope, reply: ModelReply, max_tool_calls: int, wanted: bool
) -> None:
    for proposal in reply.message.proposals:
        if unreadable := reply.unreadable.get(proposal.id):
            text = shorten(unreadable.text, _KEPT_ARGUMENT_CHARACTERS)
            call = scope.new_call(journal.run, proposal.id, proposal.name, text)
            call = call.denied(Error("invalid_arguments", unreadable.reason))
        else:
            call = scope.new_call(journal.run, proposal.id, proposal.name, parse_json(proposal.arguments))
            if not wanted:  # some servers ignore `tool_choice`
                call = call.denied(_UNWANTED)
            elif len(journal.calls) >= max_tool_calls and not _is_halt(scope, call):
                call = call.denied(_TOO_MANY)
        journal.record(call)


async def perform_calls(guard: Guard, journal: Journal, scope: Scope, ids: Sequence[str]) -> list[ToolCall]:
    """End every call that has not ended, and return them all in the order asked. Raises `Waiting`."""
    derailed = False  # "close the valve, start the pump" must not start the pump
    for id in sorted(ids, key=lambda id: not _is_halt(scope, journal.calls[id])):
        call = journal.calls[id]
        if call.ended_at is None:
            if derailed and call.is_write and call.cleared_at is None and not _is_halt(scope, call):
                journal.record(call.denied(SKIPPED))
                continue
            call = await guard.perform(journal, scope, call)
            if call.is_waiting:
                raise Waiting
        derailed |= call.access is None or (call.is_write and not call.went_well)
    if journal.has_changes:
        await journal.persist()
    return [journal.calls[id] for id in ids]


def _is_halt(scope: Scope, call: ToolCall) -> bool:
    tool = scope.find(call.name)
    return tool is not None and tool.halt
