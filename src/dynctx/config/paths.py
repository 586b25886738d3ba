"""Where our own files lie. Kept apart from the settings, which take longer to import than a search takes."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs


def home() -> Path:
    """Return the folder where sessions, `$CTX`, trust and caches are kept."""
    return _folder(platformdirs.user_data_path("dynctx"))


def user_folder() -> Path:
    """Return the folder that has the user's own settings.toml and AGENTS.md."""
    return _folder(platformdirs.user_config_path("dynctx"))


def project_folder(root: Path) -> Path:
    """Return the folder where the sessions, checkpoints and trust of the project at `root` are kept."""
    return home() / "projects" / _key(root)


def index_folder(root: Path) -> Path:
    """Return the folder where the search indexes of the project at `root` are kept."""
    return home() / "cache" / "indexes" / _key(root)


def private_folder(path: Path) -> Path:
    """Create `path` and its missing parents for the owner only, and return it."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def owner_only(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can use it. Pass this as `opener` to `open`."""
    return os.open(path, flags, 0o600)


def _folder(default: Path) -> Path:
    return Path(os.environ.get("DYNCTX_HOME") or default).expanduser().resolve()


def _key(root: Path) -> str:
    """Return a folder name that is readable, and unique to the project at `root`."""
    name = re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)[:40]
    return f"{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"
