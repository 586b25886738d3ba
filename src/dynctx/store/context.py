"""`$CTX`: a session's context files, and the short names that the model knows them by."""

import base64
import hashlib
import mimetypes
import re
from pathlib import Path

from dynctx.config.paths import private_folder
from dynctx.events import Image

_PREFIX = re.compile(r"\$(?:CTX|\{CTX\})(?:/+|$)")


class ContextFolder:
    """A session's `$CTX` folder. It converts between real paths and the pointers that the model writes."""

    def __init__(self, path: Path) -> None:
        self.path = private_folder(path)

    @property
    def todo(self) -> Path:
        """The model's checklist, which is the one file here that it may write."""
        return self.path / "todo.md"

    def folder(self, name: str) -> Path:
        """Return `$CTX/<name>`, making it if need be."""
        return private_folder(self.path / name)

    def pointer(self, path: Path) -> str:
        """Return `path` as the model writes it, starting with `$CTX`."""
        return str("$CTX" / path.relative_to(self.path))

    def expand(self, text: str) -> Path | None:
        """Return the file that a pointer names, or None if `text` is not a pointer."""
        match = _PREFIX.match(text)
        return self.path / text[match.end() :] if match else None

    def keep_image(self, folder: str, image: Image) -> str:
        """Save an image under a name made from its content, and return the pointer to it."""
        data = base64.b64decode(image.base64)
        name = f"{hashlib.sha256(data).hexdigest()[:8]}{mimetypes.guess_extension(image.media_type)}"
        file = self.folder(folder) / name
        file.write_bytes(data)
        return self.pointer(file)
