"""Reads the kinds of value that all the formats have."""

from datetime import UTC, datetime
from typing import Any


def text_of(content: Any) -> str:
    """Return a message's content as text. A block with no text is shown as its tool's name or its type."""
    if isinstance(content, list):
        return "\n".join(block.get("text") or f"[{block.get('tool_name') or block.get('type')}]" for block in content)
    return str(content or "")


def time_of(value: str | float | None) -> datetime | None:
    """Read a time in ISO form, or in seconds since 1970."""
    if isinstance(value, str):
        return datetime.fromisoformat(value).astimezone(UTC)
    return datetime.fromtimestamp(value, UTC) if value else None
