"""The audit chain's format. docs/audit.md states it for auditors, so it cannot change unnoticed."""

import hashlib
import hmac
from dataclasses import dataclass
from datetime import datetime

from app.domain.values import dump_json


@dataclass(frozen=True, slots=True)
class Head:
    """Names an entry, and with it every entry before it."""

    number: int = 0
    hash: str = "0" * 64

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"


@dataclass
class Entry:
    number: int
    kind: str
    subject: str
    sealed_at: str
    record: str  # JSON, kept as text because its bytes are hashed
    hash: str = ""
    hmac: str | None = None

    @property
    def head(self) -> Head:
        return Head(self.number, self.hash)

    @property
    def body(self) -> str:
        """Its exported line, up to the hash."""
        return (
            f'{{"number":{self.number},"kind":{dump_json(self.kind)},"subject":{dump_json(self.subject)},'
            f'"sealed_at":{dump_json(self.sealed_at)},"record":{self.record}'
        )

    def hash_after(self, previous: Head) -> str:
        return hashlib.sha256((previous.hash + self.body).encode()).hexdigest()

    def hmac_by(self, secret: bytes) -> str:
        # Apart from the hash, so that the chain still links when the secret is set or changed.
        return hmac.digest(secret, self.hash.encode(), "sha256").hex()


def stamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"
