"""A hash for each folder, made from those of its entries, so that two trees are compared only where they differ."""

import hashlib
import os
from collections.abc import Iterator, Mapping


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class Merkle:
    """A Merkle tree over file paths and their digests.

    A folder's path, and its name among its parent's entries, end in a slash. The root's path is empty.
    """

    def __init__(self, files: Mapping[str, bytes] | None = None) -> None:
        self._entries: dict[str, dict[str, bytes | None]] = {"": {}}
        for path, hashed in (files or {}).items():
            self.put(path, hashed)

    def put(self, path: str, file_digest: bytes | None) -> None:
        """Set a file's digest, or remove the file if that is None. Folders that become empty are removed."""
        folder, name = _split(path)
        if file_digest is None and name not in self._entries.get(folder, ()):
            return
        self._entries.setdefault(folder, {})[name] = file_digest
        gone = file_digest is None
        while True:
            if gone:
                del self._entries[folder][name]
            if not folder:
                return
            gone = not self._entries[folder]
            if gone:
                del self._entries[folder]
            folder, name = _split(folder)
            self._entries.setdefault(folder, {})[name] = None  # `entries` will compute the folder's hash again.

    def entries(self, folder: str = "") -> dict[str, bytes]:
        """Return the hash of each entry of `folder`, first computing any that are out of date."""
        known = self._entries.get(folder, {})
        waiting = [folder + name for name, hashed in known.items() if hashed is None]
        for inner in waiting:  # Not by recursion: folders may be nested deeper than Python allows.
            waiting += [inner + name for name, hashed in self._entries[inner].items() if hashed is None]
        for inner in reversed(waiting):
            parent, name = _split(inner)
            rows = (
                os.fsencode(name) + b"\0" + (hashed or b"") for name, hashed in sorted(self._entries[inner].items())
            )
            self._entries[parent][name] = digest(b"".join(rows))
        return {name: hashed for name, hashed in known.items() if hashed is not None}

    def differences(self, other: "Merkle") -> Iterator[str]:
        """Yield the files that differ, or that only one of the trees has."""
        waiting = [""]
        for folder in waiting:
            for name in {name for name, _ in self.entries(folder).items() ^ other.entries(folder).items()}:
                if name.endswith("/"):
                    waiting.append(folder + name)
                else:
                    yield folder + name


def _split(path: str) -> tuple[str, str]:
    """Split a path into its parent folder and its last part, keeping the slashes."""
    cut = path.rfind("/", 0, -1) + 1
    return path[:cut], path[cut:]
