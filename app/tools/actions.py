"""What a tool does when it is not a request to a device."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pydantic_core

from app.domain.values import Json, JsonObject, clean, clean_text, dump_json
from app.tools.images import looks_like_image
from app.tools.signatures import Signature


@dataclass(frozen=True, slots=True)
class ClientAction:
    """The calling application performs the tool itself."""

    definition: Json = "client"


@dataclass(frozen=True, slots=True)
class FunctionAction:
    function: Callable[..., Any]
    signature: Signature
    definition: Json = "function"

    async def run(self, args: JsonObject) -> Json:
        """The result as JSON, or an image as bytes. The function's exceptions pass through.

        Cancelling stops an async function. A sync one runs on in its thread.
        """
        bound = self.signature.bind(args)
        try:
            if inspect.iscoroutinefunction(self.function):
                result = self.function(*bound.args, **bound.kwargs)
            else:
                result = await _in_thread(lambda: self.function(*bound.args, **bound.kwargs))
            return _as_output(await result if inspect.isawaitable(result) else result)
        except SystemExit as error:
            raise RuntimeError(f"the function called exit({error.code!r})") from None


def _in_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    # A thread each, and no pool: a function that hangs must hold up neither other calls nor a shutdown.
    future: Future[Any] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(context.run(call))
        except Exception as error:
            # An asyncio future cannot carry StopIteration, and would never end.
            future.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)
        except BaseException as error:
            future.set_exception(RuntimeError(f"the function raised {error!r}"))

    threading.Thread(target=work, name="devicegate-function", daemon=True).start()
    return asyncio.wrap_future(future)


def _as_output(result: Any) -> Json:
    if isinstance(result, bytes | bytearray):
        return bytes(result) if looks_like_image(result) else clean_text(result.decode(errors="replace"))
    # The function has acted by now, so a value that JSON has no form for is shown, not refused.
    plain = pydantic_core.to_jsonable_python(result, bytes_mode="base64", fallback=str)
    return pydantic_core.from_json(dump_json(clean(plain)))
