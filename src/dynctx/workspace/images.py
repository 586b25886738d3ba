"""Image files, made fit for a provider. One that it refused would fail every later request of the session."""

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
    data: bytes
    media_type: str
    size: tuple[int, int]
    """Of the original, in pixels."""


def load_picture(source: Path | bytes, name: str) -> Picture:
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            image.load()
            kind, size = image.format, image.size
            data = source if isinstance(source, bytes) else source.read_bytes()
            if kind in _SENT_AS_IS and max(size) <= _LONGEST_SIDE and len(data) <= _MOST_BYTES:
                return Picture(data, Image.MIME[kind], size)
            small = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DynctxError(f"{name} is damaged, too large or not an image.") from error
    small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    small.save(buffer := io.BytesIO(), "PNG")
    if buffer.tell() <= _MOST_BYTES:
        return Picture(buffer.getvalue(), "image/png", size)
    small.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=80)
    return Picture(buffer.getvalue(), "image/jpeg", size)
