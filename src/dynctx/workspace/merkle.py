"""A hash for each folder, made from those of its entries, so that two trees are compared only where they differ."""

import hashlib
import os
from collections.abc import Iterator, Mapping


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class Merkle:
    """A folder's path, and its name among its parent's entries, end in a slash. The root's is empty."""

    def __init__(self, files: Mapping[str, bytes] | None = None) -> None:
        self._entries: dict[str, dict[str, bytes | None]] = {"": {}}
        for path, own in (files or {}).items():
            self.put(path, own)

    def put(self, path: str, own: bytes | None) -> None:
        """None removes the file."""
        folder, name = _split(path)
        if own is None and name not in self._entries.get(folder, ()):
            return
        self._entries.setdefault(folder, {})[name] = own
        gone = own is None
        while True:
            if gone:
                del self._entries[folder][name]
            if not folder:
                return
            if gone := not self._entries[folder]:
                del self._entries[folder]
            folder, name = _split(folder)
            self._entries.setdefault(folder, {})[name] = None  # To be worked out again.

    def entries(self, folder: str = "") -> dict[str, bytes]:
        known = self._entries.get(folder, {})
        waiting = [folder + name for name, own in known.items() if own is None]
        for inner in waiting:  # Not by recursion: folders may be nested deeper than Python allows.
            waiting += [inner + name for name, own in self._entries[inner].items() if own is None]
        for inner in reversed(waiting):
            parent, name = _split(inner)
            rows = (os.fsencode(name) + b"\0" + (own or b"") for name, own in sorted(self._entries[inner].items()))
            self._entries[parent][name] = digest(b"".join(rows))
        return {name: own for name, own in known.items() if own is not None}

    def differences(self, other: "Merkle") -> Iterator[str]:
        """The files that only one has, or that differ."""
        waiting = [""]
        for folder in waiting:
            for name in {name for name, _ in self.entries(folder).items() ^ other.entries(folder).items()}:
                if name.endswith("/"):
                    waiting.append(folder + name)
                else:
                    yield folder + name


def _split(path: str) -> tuple[str, str]:
    cut = path.rfind("/", 0, -1) + 1
    return path[:cut], path[cut:]
