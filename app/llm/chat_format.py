"""Messages and tools in the form of Chat Completions, which is also that of OpenAI's fine-tuning files."""

from collections.abc import Sequence

from app.domain.messages import Image, Message, ToolOffer
from app.domain.values import JsonObject
from app.llm.dialect import function_schema
from app.llm.replay import CallIds, call_name, data_url, is_silent, own_state, turn_start


def encode_tools(tools: Sequence[ToolOffer], provider: str = "openai") -> list[JsonObject]:
    return [{"type": "function", "function": function_schema(tool, provider)} for tool in tools]


def encode_messages(system: str, messages: Sequence[Message], model_name: str = "") -> list[JsonObject]:
    """Only the messages that `model_name` wrote keep their provider's ids and state."""
    encoded: list[JsonObject] = [{"role": "system", "content": system}] if system else []
    ids = CallIds(model_name)
    pictures: list[JsonObject] = []
    start = turn_start(messages)
    for at, message in enumerate(messages):
        if message.role == "tool":
            id = ids.of_result(message)
            encoded.append({"role": "tool", "tool_call_id": id, "content": message.content or ""})
            if message.images:
                pictures += _pictures(message, encoded)
            continue
        # A tool message holds only text, and nothing may stand between the results of one batch.
        if pictures:
            encoded.append({"role": "user", "content": pictures})
            pictures = []
        if message.role == "user":
            encoded.append(_user(message))
        elif not is_silent(message):
            encoded.append(_assistant(message, ids, model_name))
            if at > start and (blocks := own_state(message, model_name, "thinking_blocks")):
                encoded[-1]["thinking_blocks"] = blocks
    if pictures:
        encoded.append({"role": "user", "content": pictures})
    return encoded


def _user(message: Message) -> JsonObject:
    if not message.images:
        return {"role": "user", "content": message.content or ""}
    text = [{"type": "text", "text": message.content}] if message.content else []
    return {"role": "user", "content": [*text, *map(_image, message.images)]}


def _assistant(message: Message, ids: CallIds, model_name: str) -> JsonObject:
    encoded: JsonObject = {"role": "assistant", "content": message.content}
    if message.proposals:
        encoded["tool_calls"] = [
            {
                "id": ids.of_call(message, proposal),
                "type": "function",
                "function": {"name": call_name(proposal), "arguments": proposal.arguments},
            }
            for proposal in message.proposals
        ]
    if state := own_state(message, model_name, "chat"):
        encoded |= state["message"]
        for call, extra in zip(encoded.get("tool_calls", ()), state["calls"], strict=False):
            call |= extra
    return encoded


def _pictures(result: Message, encoded: list[JsonObject]) -> list[JsonObject]:
    """A result's images under a label that says which call took them. `encoded` ends with that result."""
    calls = next(message["tool_calls"] for message in reversed(encoded) if "tool_calls" in message)
    function = next(call["function"] for call in calls if call["id"] == encoded[-1]["tool_call_id"])
    label = f"Returned by the tool call {function['name']}({function['arguments']}):"
    return [{"type": "text", "text": label}, *map(_image, result.images)]


def _image(image: Image) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": data_url(image)}}
