"""Picks the usage figures out of a response as it passes, without holding any of it back."""

from contextlib import suppress

from pydantic_core import from_json

from dynctx.events import Share
from dynctx.gateway.formats.base import Format, Json


class UsageReader:
    """Is fed a response's bytes, which are either one JSON document or a stream of events."""

    def __init__(self, format: Format, *, is_stream: bool) -> None:
        self._format = format
        self._is_stream = is_stream
        self._pending = bytearray()
        self._usage: Json = {}

    def feed(self, data: bytes) -> None:
        self._pending += data
        if self._is_stream and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._read(line[5:])

    def billed(self) -> Share:
        """Return the figures so far. They are all zero if the provider gave none."""
        self._read(self._pending.removeprefix(b"data:"))
        with suppress(ValueError, TypeError, AttributeError):
            return self._format.share_of(self._usage)
        return Share()

    def _read(self, document: bytearray) -> None:
        if b'"usage"' in document:
            with suppress(ValueError, AttributeError):
                usage = self._format.usage_in(from_json(document)) or {}
                self._usage |= {name: value for name, value in usage.items() if value is not None}
