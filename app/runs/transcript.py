"""A conversation, and the window of it that the model is sent."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from app.domain.ids import new_id, time_of
from app.domain.messages import Attachment, Image, Message
from app.domain.values import dump_json, parse_json
from app.guard.journal import Journal
from app.store import attachments
from app.store.database import Database
from app.tools.images import scale_for_model

# Low for English, about right for JSON and for scripts with long characters.
BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 8
_TOKENS_PER_IMAGE = 1500
_MAX_MESSAGES = 1900  # Azure takes 2,048
_MAX_FRAMES = 4

_WITHHELD = "[Left out: the model's provider refused this.]"
_position = attrgetter("position")


def place(message: Message, run_id: str, after: Sequence[Message]) -> Message:
    """Give a message its place at the end of a transcript."""
    size = len((message.content or "").encode())
    size += sum(len(proposal.name) + len(proposal.arguments) + 40 for proposal in message.proposals)
    message.id = message.id or new_id("msg")
    message.run_id = run_id
    message.position = after[-1].position + after[-1].tokens if after else 0
    message.tokens = _TOKENS_PER_MESSAGE + size // BYTES_PER_TOKEN
    return message


class Transcript:
    """The tail of a session. With `stored=False` it is a scratch conversation, as inside an agent."""

    def __init__(
        self, db: Database, journal: Journal, messages: list[Message], *, stored: bool = True
    ) -> None:
        self.messages = messages
        self._db = db
        self._journal = journal
        self._stored = stored
        self._turn_start = bisect_left(messages, journal.run.position, key=_position) if stored else 0
        self._images: dict[str, Image | None] = {}

    @property
    def turn(self) -> list[Message]:
        """This run's messages, from the one that started it."""
        return self.messages[self._turn_start :]

    def add(self, message: Message) -> None:
        self.messages.append(place(message, self._journal.run.id, self.messages))
        if self._stored:
            self._journal.messages.append(message)

    def withhold_input(self) -> None:
        """Keep what the model was last given out of later requests, which would be refused the same way."""
        for message in reversed(self.turn):
            if message.role == "assistant":
                return
            message.withheld = True
            if self._stored:
                self._journal.withheld.append(message.position)

    async def window(self, tokens: int, vision: bool) -> list[Message]:
        """This turn, after as many whole earlier turns as fit."""
        messages, last = self.messages, self.messages[-1]
        shown = self._shown() if vision else {}
        room = tokens - _TOKENS_PER_IMAGE * sum(map(len, shown.values()))
        start = bisect_left(messages, last.position + last.tokens - room, key=_position)
        start = min(max(start, len(messages) - _MAX_MESSAGES), self._turn_start)
        while start < self._turn_start and messages[start].role != "user":
            start += 1
        return [
            await self._dressed(message, shown.get(message.id, ()))
            if message.attachments or message.withheld
            else message
            for message in messages[start:]
        ]

    def _shown(self) -> dict[str, Sequence[Attachment]]:
        """The caller's images and the latest frames, of this run only: an old frame shows the past."""
        pictured = [message for message in self.turn if message.attachments]
        frames = [message for message in pictured if message.role == "tool"][-_MAX_FRAMES:]
        uploads = [message for message in pictured if message.role == "user"]
        return {message.id: message.attachments for message in uploads + frames}

    async def _dressed(self, message: Message, shown: Sequence[Attachment]) -> Message:
        if message.withheld and message.role == "tool":
            status = parse_json(message.content or "{}").get("status")
            return replace(message, content=dump_json({"status": status, "output": _WITHHELD}))
        if message.withheld:
            return replace(message, content=_WITHHELD)
        images = tuple([image for attachment in shown if (image := await self._image(attachment))])
        if images or message.role == "tool":
            return replace(message, images=images)
        note = f"[An image sent at {time_of(message.id):%Y-%m-%dT%H:%M:%SZ} is no longer shown.]"
        return replace(message, content=f"{message.content or ''}\n{note}".lstrip())

    async def _image(self, attachment: Attachment) -> Image | None:
        if attachment.id not in self._images:
            original = await self._journal.patiently(lambda: attachments.get(self._db, attachment.id))
            self._images[attachment.id] = original and await asyncio.to_thread(scale_for_model, original.data)
        return self._images[attachment.id]
