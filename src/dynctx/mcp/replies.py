"""What a server answers, as text and attachments."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dynctx.errors import DynctxError


class SessionExpired(DynctxError):
    """The server no longer knows our session, so it did not carry out the call."""


@dataclass
class Reply:
    """A server's answer to one call."""

    texts: list[str] = field(default_factory=list)
    attachments: list[tuple[str, bytes]] = field(default_factory=list)
    """The media type and the bytes of each attachment."""
    failed: bool = False
    structured: str | None = None
    """The structured result as JSON, where it says more than the text. It is also the last of `texts`."""

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def piped(self, files: Iterable[str]) -> str:
        """Return the reply as a command's output: the structured result or else the text, and then `files`.

        `files` says where the attachments were saved.
        """
        body = [self.structured] if self.structured else self.texts
        return "\n".join([*body, *files])

    def add(self, block: dict[str, Any]) -> None:
        """Add a content block, or a resource's contents, in the protocol's JSON form."""
        block = block.get("resource", block)
        if "text" in block:
            self.texts.append(block["text"])
        elif (data := block.get("data", block.get("blob"))) is not None:
            try:
                self.attachments.append((block.get("mimeType", "application/octet-stream"), base64.b64decode(data)))
            except ValueError:
                self.texts.append("[an attachment that is not valid base64]")
        else:
            self.texts.append(f"Resource {block.get('uri')} {block.get('description', block.get('name', ''))}".strip())


def read_reply(result: dict[str, Any]) -> Reply:
    """Convert the result of a tool call, a resource read or a prompt to a `Reply`."""
    reply = Reply(failed=bool(result.get("isError")))
    for block in (*result.get("content", ()), *result.get("contents", ())):
        reply.add(block)
    for message in result.get("messages", ()):
        reply.texts.append(f"[{message['role']}]")
        reply.add(message["content"])
    if (structured := result.get("structuredContent")) is not None and not _is_duplicate(structured, reply.texts):
        reply.structured = json.dumps(structured, ensure_ascii=False)
        reply.texts.append(reply.structured)
    return reply


def _is_duplicate(structured: Any, texts: list[str]) -> bool:
    """Return whether the structured result only repeats the text.

    Most servers send the same thing twice, and often wrap the structured form in one key.
    """
    values = [_parsed(text) for text in texts]
    if structured in values:
        return True
    unwrapped = structured
    if isinstance(structured, dict) and len(structured) == 1:
        (unwrapped,) = structured.values()
    return bool(texts) and unwrapped in (values, texts, *values, "\n".join(texts))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
