"""What the user has agreed to in a project. Trust is in exact content, so a change to it asks again."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from dynctx.config.paths import private_folder, project_folder
from dynctx.errors import DynctxError
from dynctx.store.atomic import write_atomically

SETTINGS = "settings"
EVERY_PROJECT = Path("/")
"""The folder under which trust in the user's own files of other tools is kept."""


class _TrustFile(BaseModel):
    version: Literal[1] = 1
    digests: dict[str, str] = {}
    allowed: list[str] = []


class Trust:
    """One project's record of the content that the user trusts and the rules that they always allow."""

    def __init__(self, root: Path) -> None:
        self._path = project_folder(root) / "trust.json"

    def covers(self, name: str, content: object) -> bool:
        """Return whether the user has trusted exactly this content under `name`."""
        return self._read().digests.get(name) == _digest(content)

    def grant(self, name: str, content: object) -> None:
        self._set(name, _digest(content))

    def revoke(self, name: str) -> None:
        self._set(name, None)

    def allowed(self) -> list[str]:
        """Return the rules that the user made by answering "always"."""
        return self._read().allowed

    def allow(self, rules: Iterable[str]) -> None:
        with self._changing() as stored:
            stored.allowed = list(dict.fromkeys([*stored.allowed, *rules]))

    def forget_allowed(self, rules: Collection[str]) -> None:
        with self._changing() as stored:
            stored.allowed = [rule for rule in stored.allowed if rule not in rules]

    def _set(self, name: str, digest: str | None) -> None:
        with self._changing() as stored:
            if digest:
                stored.digests[name] = digest
            else:
                stored.digests.pop(name, None)

    @contextmanager
    def _changing(self) -> Iterator[_TrustFile]:
        """Lock the file, yield its content to be changed, and write that back."""
        with FileLock(private_folder(self._path.parent) / "trust.lock"):
            stored = self._read()
            yield stored
            write_atomically(self._path, stored.model_dump_json(indent=1).encode())

    def _read(self) -> _TrustFile:
        try:
            return _TrustFile.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return _TrustFile()
        except ValidationError as error:
            raise DynctxError(f"{self._path} is damaged, or from a newer dynctx. Upgrade, or delete it.") from error


@dataclass(frozen=True)
class Trustable:
    """Something that can start a program or loosen policy, such as a settings file or an MCP server."""

    folder: Path
    """The project whose record of trust counts."""
    name: str
    content: object
    title: str
    shown: str
    """The content, for the user to read."""

    def is_granted(self) -> bool:
        return Trust(self.folder).covers(self.name, self.content)

    def grant(self) -> None:
        Trust(self.folder).grant(self.name, self.content)

    def revoke(self) -> None:
        Trust(self.folder).revoke(self.name)


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()
