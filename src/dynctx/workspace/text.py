"""Which files the text tools take. Text is UTF-8, and a byte that is not shows as `\\xNN`."""

import codecs
import hashlib
import os
import stat
from pathlib import Path

from dynctx.errors import DynctxError

LARGEST_EDIT = 20_000_000

SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
"""Flags for `os.open` that neither follow a link nor block: what was a file a moment ago may be a link or a pipe."""

_SNIFFED_BYTES = 8192
_ONLY_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else ord(" ") for byte in range(256))
"""A table that turns every ASCII byte that can't be part of a word into a space."""
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32-LE",
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
}


def decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def wide_encoding(data: bytes) -> str | None:
    """Return the kind of UTF-16 or UTF-32 that a byte order mark announces. Decoding by it keeps the mark."""
    return next((encoding for mark, encoding in _WIDE_MARKS.items() if data.startswith(mark)), None)


def as_text(data: bytes) -> str:
    """Decode a whole file, without its byte order mark."""
    return data.decode(wide_encoding(data) or "utf-8", "backslashreplace").removeprefix("\ufeff")


def ends_lines_with_cr(text: str) -> bool:
    """Return whether lines end in CR alone. ripgrep, git and our own tools count such a file as one line."""
    return "\r" in text.rstrip("\r") and "\n" not in text


def runs(text: str) -> list[bytes]:
    """Split `text` at ASCII spaces and punctuation, into UTF-8 bytes. This is several times quicker than a regex."""
    return text.encode(errors="replace").translate(_ONLY_WORDS).split()


def require_text(path: Path, name: str) -> None:
    """Raise `DynctxError` if the file would show as garbage or block a reader. The message calls it `name`."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise DynctxError(f"{name} is not a regular file.")
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if encoding := (wide_encoding(start) or "")[:6]:
        raise DynctxError(f"{name} is {encoding}, not UTF-8. `iconv -f {encoding} -t UTF-8` converts it.")
    if b"\0" in start:
        raise DynctxError(f"{name} is binary, or UTF-16 with no byte order mark ({status.st_size:,} bytes).")


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def file_digest(path: Path) -> str:
    """Return a digest of the file's content, or of its size and time if it is too large to edit."""
    status = path.stat()
    if status.st_size > LARGEST_EDIT:
        return f"{status.st_size}@{status.st_mtime_ns}"
    return digest(path.read_bytes())
