"""What every call on this replica shares."""

from dataclasses import dataclass, field

from app.config.settings import Settings
from app.devices.client import DeviceClient
from app.guard.locks import Turnstile
from app.store.database import Database


@dataclass(frozen=True, slots=True)
class Plant:
    settings: Settings
    db: Database
    client: DeviceClient
    turnstile: Turnstile = field(default_factory=Turnstile)
