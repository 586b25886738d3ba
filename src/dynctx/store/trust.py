"""What the user has agreed to in a project. Trust is in exact content, so a change to it asks again."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from dynctx.config import PROJECT_FILE, Settings, load_settings, read_file
from dynctx.errors import DynctxError
from dynctx.places import private_folder, project_folder
from dynctx.store.atomic import write_atomically

SETTINGS = "settings"


class _TrustFile(BaseModel):
    version: Literal[1] = 1
    digests: dict[str, str] = {}


class Trust:
    def __init__(self, root: Path) -> None:
        self._path = project_folder(root) / "trust.json"

    def covers(self, name: str, content: object) -> bool:
        return self._read().digests.get(name) == _digest(content)

    def grant(self, name: str, content: object) -> None:
        self._set(name, _digest(content))

    def revoke(self, name: str) -> None:
        self._set(name, None)

    def _set(self, name: str, digest: str | None) -> None:
        with FileLock(private_folder(self._path.parent) / "trust.lock"):
            digests = {key: value for key, value in (self._read().digests | {name: digest}).items() if value}
            write_atomically(self._path, _TrustFile(digests=digests).model_dump_json(indent=1).encode())

    def _read(self) -> _TrustFile:
        try:
            return _TrustFile.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return _TrustFile()
        except ValidationError as error:
            raise DynctxError(f"{self._path} is damaged, or from a newer dynctx. Upgrade, or delete it.") from error


def project_settings(root: Path, flags: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """The settings in force in a project, and what the user should be told about them."""
    trusted = Trust(root).covers(SETTINGS, read_file(root / PROJECT_FILE))
    settings, left_out = load_settings(root, flags, trusted=trusted)
    notice = f"Ignoring {', '.join(left_out)} in {PROJECT_FILE} until you run `dynctx trust`."
    return settings, [notice] if left_out else []


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()
