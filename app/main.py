"""The ASGI application: `uvicorn app.main:app`."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from types import FrameType

from fastapi import FastAPI

from app.api.application import build_application
from app.api.demo import Demo
from app.config.loader import load_config
from app.config.settings import load_settings
from app.gateway import Gateway
from app.telemetry.logs import log_as_json


def create_app(gateway: Gateway, demo: Demo | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with gateway.running():
            _on_stop_signals(gateway.runner.begin_drain)
            yield

    log_as_json(gateway.settings.log_level)
    return build_application(gateway, lifespan, demo)


def _on_stop_signals(action: Callable[[], None]) -> None:
    """A server ends the lifespan only after its last request, and those wait for runs: drain before that."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        if callable(handler := earlier[signal.Signals(number)]):
            handler(number, frame)

    for number, handler in earlier.items():
        if callable(handler):
            signal.signal(number, handle)


@cache
def __getattr__(name: str) -> FastAPI:
    # Made on first use, so that importing this module reads no configuration.
    if name != "app":
        raise AttributeError(name)
    settings = load_settings()
    return create_app(Gateway(settings, load_config(settings.config)))
