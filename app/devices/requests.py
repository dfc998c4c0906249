"""What is sent to a device, and what came of it."""

from dataclasses import dataclass
from enum import StrEnum

from app.domain.values import clean_text


@dataclass(frozen=True, slots=True)
class DeviceRequest:
    method: str
    url: str  # complete, with its query; without scheme and host if the device has no address yet
    body: str | None = None
    content_type: str | None = None
    timeout_seconds: float = 10


class Outcome(StrEnum):
    ACCEPTED = "accepted"  # a 2xx
    REFUSED = "refused"  # a clear no
    UNREACHED = "unreached"  # no byte left
    UNCLEAR = "unclear"  # the device may or may not have acted


@dataclass(frozen=True, slots=True)
class Reply:
    outcome: Outcome
    status_code: int | None = None
    content: bytes = b""
    content_type: str | None = None
    duration_ms: float = 0.0
    problem: str | None = None  # set unless the request was accepted
    broken: bool = False  # no whole reply came, so there is no content

    @property
    def text(self) -> str:
        return clean_text(self.content.decode("utf-8-sig", "replace"))
