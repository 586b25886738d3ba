"""The forms that a tool's result or failure takes on its way to the model."""

from typing import Any

from pydantic_ai.exceptions import ModelRetry, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.messages import BinaryContent, ToolReturn, ToolReturnPart

from dynctx.errors import DynctxError

REFUSALS = (ToolFailed, ModelRetry, ToolFailedError, ToolRetryError, DynctxError)
"""The errors whose messages are written for the model."""


def text_and_images(result: Any) -> tuple[str, list[BinaryContent]]:
    """Turn any value that a pydantic-ai tool may return into the text and the images that a model is sent."""
    if isinstance(result, str):
        return result, []
    if isinstance(result, ToolReturn):
        parts = [text_and_images(value) for value in (result.return_value, result.content) if value is not None]
        return "\n".join(text for text, _ in parts), [image for _, images in parts for image in images]
    part = ToolReturnPart("tool", result)
    images = [file for file in part.files if isinstance(file, BinaryContent) and file.is_image]
    others = len(part.files) - len(images)
    left_out = f"\n[{others} attachments that are not images were left out.]" if others else ""
    return part.model_response_str(wrap_if_error=False) + left_out, images


def failure_text(error: Exception) -> str:
    if isinstance(error, REFUSALS):
        return str(error)
    return f"{type(error).__name__}: {error}"
