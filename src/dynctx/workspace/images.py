"""Image files, made fit for a provider. An image that it refused would fail every later request of the session."""

import io
from dataclasses import dataclass
from pathlib import Path

from dynctx.errors import DynctxError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")

_SENT_AS_IS = ("PNG", "JPEG", "WEBP")
_LONGEST_SIDE = 1568
_MOST_BYTES = 1_500_000


@dataclass(frozen=True)
class Picture:
    """An image that is ready to send to a provider."""

    data: bytes
    media_type: str
    size: tuple[int, int]
    """The original's width and height, in pixels."""


def load_picture(source: Path | bytes, name: str) -> Picture:
    """Load an image, and shrink or convert it if a provider might refuse it. `name` is used in errors."""
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            image.load()
            kind = image.format
            size = image.size
            data = source if isinstance(source, bytes) else source.read_bytes()
            if kind in _SENT_AS_IS and max(size) <= _LONGEST_SIDE and len(data) <= _MOST_BYTES:
                return Picture(data, Image.MIME[kind], size)
            small = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DynctxError(f"{name} is damaged, too large or not an image.") from error
    small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    buffer = io.BytesIO()
    small.save(buffer, "PNG")
    if buffer.tell() <= _MOST_BYTES:
        return Picture(buffer.getvalue(), "image/png", size)
    buffer = io.BytesIO()
    small.convert("RGB").save(buffer, "JPEG", quality=80)
    return Picture(buffer.getvalue(), "image/jpeg", size)
