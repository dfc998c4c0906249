import pytest

whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def user(content):
    return {"role": "user", "content": content}


def create(client, *messages, model="main", **fields):
    messages = [user(each) if isinstance(each, str) else each for each in messages]
    return client.chat.completions.create(model=model, messages=messages, **fields)


def ask(client, *messages, stream=False, **fields):
    """The answer's text, and the run."""
    reply = create(client, *messages, stream=stream, **fields)
    if not stream:
        return reply.choices[0].message.content, reply.devicegate
    chunks = list(reply)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1].devicegate


def keyed(key):
    return {"extra_headers": {"Idempotency-Key": key}}
