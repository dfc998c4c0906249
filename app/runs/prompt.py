"""The system prompt of a run, with its live readings."""

from app.config.expressions import ExpressionError
from app.domain.values import Json, JsonObject
from app.runs.services import Turn, failure

UNAVAILABLE = "unavailable"


async def system_prompt(turn: Turn) -> str:
    """The configured prompt, then the session's. Only the first is a template."""
    journal, prompt = turn.live.journal, turn.services.config.system_prompt

    async def read(name: str, device: str | None, arguments: JsonObject) -> Json:
        tool = turn.scope.registry.tools.get(name)
        if device is None and tool and tool.devices and not tool.fleet:
            device = tool.devices[0]
        # Once per run, also across a wait or an adoption.
        for reading in journal.run.readings:
            if (reading.name, reading.device, reading.arguments) == (name, device, arguments):
                break
        else:
            reading = await turn.services.guard.read_for_prompt(journal, turn.scope, name, device, arguments)
            journal.update(readings=(*journal.run.readings, reading))
        return UNAVAILABLE if reading.error else reading.output

    try:
        configured = await prompt.render(read) if prompt else None
    except ExpressionError as error:
        journal.check_owner()
        raise failure("model_error", f"The configured system_prompt could not be made: {error}") from None
    return "\n\n".join(filter(None, [configured, turn.session.system_prompt]))
