"""The forms that a tool's result or failure takes on its way to the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_ai.exceptions import ModelRetry, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.messages import BinaryContent, ToolReturn, ToolReturnPart

from dynctx.errors import DynctxError


@dataclass(frozen=True)
class LongOutput:
    """Text too long to send, already in a file. The `outputs` strategy or its control says what is sent."""

    path: Path
    lines: int
    size: int
    status: str = ""
    """How the command ended."""
    loss: str | None = None
    """What a quota or a full disk left out of the file."""


def text_and_images(result: Any) -> tuple[str, list[BinaryContent]]:
    """Any value that a pydantic-ai tool may return, as the text and the images that a model is sent."""
    if isinstance(result, str):
        return result, []
    if isinstance(result, ToolReturn):
        parts = [text_and_images(value) for value in (result.return_value, result.content) if value is not None]
        return "\n".join(text for text, _ in parts), [image for _, images in parts for image in images]
    part = ToolReturnPart("tool", result)
    images = [file for file in part.files if isinstance(file, BinaryContent) and file.is_image]
    others = len(part.files) - len(images)
    left_out = f"\n[{others} attachments that are not images were left out.]" * bool(others)
    return part.model_response_str(wrap_if_error=False) + left_out, images


def failure_text(error: Exception) -> str:
    if isinstance(error, ToolFailed | ModelRetry | ToolFailedError | ToolRetryError | DynctxError):
        return str(error)
    return f"{type(error).__name__}: {error}"
