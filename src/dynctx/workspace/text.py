"""Which files the text tools take. Text is UTF-8, and a byte that is not shows as `\\xNN`."""

import codecs
import hashlib
import os
import stat
from pathlib import Path

from dynctx.errors import DynctxError

LARGEST_EDIT = 20_000_000

SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
"""What was a file a moment ago may be a link or a pipe by now."""

_ONLY_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == 95 else 32 for byte in range(256))
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def ends_lines_with_cr(text: str) -> bool:
    """As old Macs did. ripgrep, git and our own tools count such a file as one line."""
    return "\r" in text.rstrip("\r") and "\n" not in text


def runs(text: str) -> list[bytes]:
    """What lies between ASCII spaces and punctuation, in UTF-8. It is several times quicker than a regex."""
    return text.encode(errors="replace").translate(_ONLY_WORDS).split()


def require_text(path: Path, name: str) -> None:
    """Refuse, by `name`, what would show as garbage or block a reader."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise DynctxError(f"{name} is not a regular file.")
    with path.open("rb") as file:
        start = file.read(8192)
    for mark, encoding in _WIDE_MARKS.items():
        if start.startswith(mark):
            raise DynctxError(f"{name} is {encoding}, not UTF-8. `iconv -f {encoding} -t UTF-8` converts it.")
    if b"\0" in start:
        raise DynctxError(f"{name} is binary, or UTF-16 with no byte order mark ({status.st_size:,} bytes).")


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def file_digest(path: Path) -> str:
    """Tells versions of a file apart: by content, or by size and time when it is too large to edit."""
    status = path.stat()
    if status.st_size > LARGEST_EDIT:
        return f"{status.st_size}@{status.st_mtime_ns}"
    return digest(path.read_bytes())
