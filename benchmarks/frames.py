"""A text-only conversation, while ten others handle the camera's 2560x1440 frames."""

import asyncio
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from http.client import HTTPConnection
from multiprocessing import get_context

from benchmarks.contenders import Devicegate
from benchmarks.load import Session, Turns, client, drive, take_turn
from benchmarks.report import verdict
from benchmarks.rig import Rig, Server

_CAMERAS = 10
_SECONDS = 10


async def beside_frames(rig: Rig) -> None:
    with (
        rig.serving(Devicegate(cameras=_CAMERAS)) as [server],
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        await drive(server, [[Session("cam-0", "Look")]])
        [alone] = await _talk(server, ["led-0"], seconds=2)
        probing = asyncio.wrap_future(pool.submit(_slowest_probe_ms, server.url))
        text, *looks = await _talk(server, ["led-0", *(f"cam-{n}" for n in range(_CAMERAS))], _SECONDS)
        slowest_ms = await probing
        frames = sum(len(turns.seconds) for turns in looks)
        assert server.store.sql("SELECT count(*) FROM attachments") == [{"count": frames + 1}]
    alone_ms, beside_ms = (statistics.median(turns.seconds) * 1000 for turns in (alone, text))
    print(f"A text turn: {alone_ms:.0f} ms alone, {beside_ms:.0f} ms beside {frames / _SECONDS:.0f} frames/s")
    verdict(f"The slowest /healthz meanwhile took {slowest_ms:.0f} ms (target 50)", slowest_ms <= 50)


async def _talk(server: Server, devices: list[str], seconds: float) -> list[Turns]:
    ends_at = time.monotonic() + seconds

    async def keep_talking(device: str) -> Turns:
        turns = Turns()
        while time.monotonic() < ends_at:
            await take_turn(http, server, Session(device, "Look" if "cam" in device else "Say"), turns)
        assert not turns.errors, turns.errors
        return turns

    async with client(server) as http:
        return await asyncio.gather(*map(keep_talking, devices))


def _slowest_probe_ms(url: str) -> float:
    """/healthz needs only the event loop, so this bounds how long that was ever blocked."""
    connection, slowest = HTTPConnection(url.removeprefix("http://")), 0.0
    ends_at = time.monotonic() + _SECONDS
    while (began := time.monotonic()) < ends_at:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        slowest = max(slowest, time.monotonic() - began)
        time.sleep(0.002)
    return slowest * 1000
