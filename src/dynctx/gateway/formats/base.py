"""What the gateway needs from a wire format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dynctx.events import Part, Share

Json = dict[str, Any]


@dataclass
class Content:
    """What one of a request's messages holds, in our terms."""

    parts: list[Part] = field(default_factory=list)
    """What the model wrote."""
    results: dict[str, str] = field(default_factory=dict)
    """Results by the id of their call. One that is more than text has the empty string, so is never folded."""
    said: list[str] = field(default_factory=list)


class Format(ABC):
    """Reads and rewrites the messages of one API. No method alters what it is given."""

    messages_field = "messages"
    cache_seconds = 300.0

    def messages(self, body: Json) -> list[Json]:
        """Return a request's messages, or none if the provider keeps the history and we see only its end."""
        messages = body.get(self.messages_field)
        return messages if isinstance(messages, list) else []

    def is_models(self, message: Json) -> bool:
        return message.get("role") == "assistant"

    @abstractmethod
    def identity(self, message: Json) -> Any:
        """Return a message without what a client may change from one request to the next."""

    @abstractmethod
    def read(self, message: Json) -> Content:
        """Return what a message holds."""

    @abstractmethod
    def folded(self, message: Json, pointers: Mapping[str, str], text_numbers: Iterator[int]) -> Json:
        """Return a message with the pointers of its step in it. `text_numbers` counts that step's texts."""

    @abstractmethod
    def without_reasoning(self, message: Json) -> Json | None:
        """Return one of the model's messages without its reasoning, or None if nothing else is in it."""

    def with_note(self, messages: Sequence[Json], text: str) -> list[Json]:
        """Return a step's messages with a note of ours at their end."""
        return [*messages, {"role": "user", "content": text}]

    def marks_cache(self, body: Json) -> bool:
        """Return whether the request's cache ends at breakpoints, to which ours can be added."""
        return False

    def has_long_cache(self, body: Json) -> bool:
        return False

    def with_breakpoints(self, body: Json, places: Sequence[int]) -> Json:
        """Return a request with cache breakpoints after so many of its messages."""
        return body

    @abstractmethod
    def usage_in(self, event: Json) -> Json | None:
        """Return the usage figures in a response, or in one event of its stream."""

    @abstractmethod
    def share_of(self, usage: Json) -> Share:
        """Convert the provider's usage figures."""


def blocks_of(content: Any, kind: str = "text") -> list[Json]:
    """Return a message's content as a list of blocks. Plain text is short for one block."""
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


def plain_text(content: Any) -> str:
    """Return content that is all text as one string, and any other as the empty string."""
    blocks = blocks_of(content) if isinstance(content, str | list) else []
    return "\n".join(block["text"] for block in blocks) if all("text" in block for block in blocks) else ""


def with_texts(content: Any, pointers: Mapping[str, str], numbers: Iterator[int]) -> Any:
    """Return the model's content with each folded text replaced. A text with citations is not counted."""
    if isinstance(content, str):
        return pointers.get(f"text:{next(numbers)}", content) if content.strip() else content
    return [
        block | {"text": pointers.get(f"text:{next(numbers)}", block["text"])} if is_text(block) else block
        for block in content or ()
    ] or content


def is_text(block: Json) -> bool:
    return bool(block.get("text", "").strip()) and not block.get("citations") and not block.get("annotations")
