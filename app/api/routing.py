"""The routes that need a key. A caller is known, and its body is within the limits, before one runs."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.types import Receive, Scope

from app.domain.access import Caller
from app.domain.errors import Invalid, NotJson, TooLarge
from app.domain.ids import now
from app.domain.values import Json, JsonObject, digest, parse_json
from app.gateway import Gateway
from app.store.changes import Idempotency

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes a retry safe: a repeat gets the same object, as it now stands.",
    ),
]

_PARSED_INLINE_BYTES = 100_000
# These say how to answer, not what to do, so a retry may change them.
_DELIVERY = ("wait_seconds", "stream", "stream_options")


class KeyedRequest(Request):
    def __init__(self, scope: Scope, receive: Receive) -> None:
        """Raises `Problem`."""
        super().__init__(scope, receive)
        self.gateway: Gateway = self.app.state.gateway
        self.caller: Caller = self.app.state.keys.identify(self.headers)
        self.arrived_at = now()
        self._document: Json = None
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise Invalid("The URL holds a NUL character.")

    async def body(self) -> bytes:
        """Raises `TooLarge` before it has read much more than the limit."""
        if not hasattr(self, "_body"):
            limit, body = self.gateway.settings.max_request_bytes, bytearray()
            _check_size(int(self.headers.get("content-length", 0)), limit)
            async for chunk in self.stream():
                body += chunk
                _check_size(len(body), limit)
            self._body = bytes(body)
        return self._body

    async def json(self) -> Json:
        """The body as JSON that is safe to store, or None if it is empty."""
        if self._document is None and (body := await self.body()):
            media_type = self.headers.get("content-type", "json").partition(";")[0]
            if not media_type.strip().lower().endswith("json"):
                raise NotJson("Send the body as JSON, with the header `Content-Type: application/json`.")
            limits = self.gateway.settings.max_json_depth, self.gateway.settings.max_json_values
            try:
                if len(body) <= _PARSED_INLINE_BYTES:
                    self._document = parse_json(body, *limits)
                else:
                    self._document = await asyncio.to_thread(parse_json, body, *limits)
            except ValueError as error:
                raise Invalid(f"The body is not usable JSON: {error}.", code="invalid_json") from None
        return self._document

    def idempotency(self, key: str | None, asked: JsonObject | None = None) -> Idempotency | None:
        """A repeat must ask the same: by default, in its JSON body."""
        if key is None:
            return None
        if asked is None:
            asked = {name: value for name, value in (self._document or {}).items() if name not in _DELIVERY}
        return Idempotency(digest([self.caller.name, self.scope["path"], key]), digest(asked))


class KeyedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(plain: Request) -> Response:
            request = KeyedRequest(plain.scope, plain.receive)
            if self.body_field:
                await request.json()  # FastAPI would turn our errors into a bare 400
            return await handler(request)

        return handle


def keyed_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=KeyedRoute, strict_content_type=False)


def answer(view: BaseModel, status: int = 200) -> Response:
    return Response(view.model_dump_json(), status, media_type="application/json")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is larger than the limit of {limit} bytes.")
