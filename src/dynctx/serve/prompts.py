"""This module turns the content blocks of an editor's prompt into a message for the agent."""

import base64
import binascii
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from acp import schema

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.harness.interactive import Interactive
from dynctx.harness.mentions import add_file
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.workspace.images import IMAGE_SUFFIXES
from dynctx.workspace.text import digest


def compose_prompt(harness: Interactive, blocks: Sequence[Any]) -> UserInput:
    """Return the message that the blocks make up, with their images and files attached."""
    session = harness.session
    text = "".join(_inline_text(session, block) for block in blocks).strip()
    if not text:
        raise DynctxError("The prompt is empty.")
    message = harness.compose(text, {})
    for block in blocks:
        match block:
            case schema.ImageContentBlock():
                message.add_image(session, _decoded(block.data), "The image")
            case schema.ResourceContentBlock() if (path := _local_path(block.uri)) and path.exists():
                add_file(session, message, path)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                if path := _local_path(resource.uri):
                    session.permissions.refuse_if_denied(Action("read", str(path)))
                data = io.BytesIO(resource.text.encode(errors="replace"))
                label = f"The editor's text of {_inline_text(session, block).strip()}"
                message.add_text(session, data, label)
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                _attach_blob(session, message, blob)
            case schema.AudioContentBlock():
                raise DynctxError("dynctx takes no audio.")
    return message


def _attach_blob(session: Session, message: UserInput, blob: schema.BlobResourceContents) -> None:
    """Attach an image as one. Save anything else in `$CTX`, and tell the model where."""
    data = _decoded(blob.blob)
    suffix = Path(urlparse(blob.uri).path).suffix[:10].lower()
    if (blob.mime_type or "").startswith("image/") or suffix in IMAGE_SUFFIXES:
        message.add_image(session, data, blob.uri)
        return
    file = session.context.folder("attached") / f"{digest(data)[:8]}{suffix}"
    file.write_bytes(data)
    message.add_note(f"The attachment {blob.uri} ({len(data):,} bytes) is in {session.files.display_path(file)}")


def _inline_text(session: Session, block: Any) -> str:
    """Return what stands for a block in the message's text: its own text, or the name of what it attaches."""
    if isinstance(block, schema.TextContentBlock):
        return block.text
    uri = getattr(getattr(block, "resource", block), "uri", None) or ""
    if isinstance(block, schema.ImageContentBlock) or not uri:
        return " [image] "
    path = _local_path(uri)
    if not path:
        return f" {uri} "
    lines = f"#{urlparse(uri).fragment}".rstrip("#")
    return f" {session.files.display_path(path)}{lines} "


def _local_path(uri: str) -> Path | None:
    parts = urlparse(uri)
    return Path(unquote(parts.path).replace("\0", "")) if parts.scheme == "file" else None


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except binascii.Error as error:
        raise DynctxError("An attachment is not valid base64.") from error
