"""A bare repository whose work tree is the project. It reads no git configuration and no attributes but ours."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from dynctx.places import private_folder
from dynctx.workspace.git import UNCONFIGURED, run_git

_CONFIG = """\
[core]
bare = false
looseCompression = 1
[user]
name = dynctx
email = dynctx@localhost
[gc]
autoDetach = false
pruneExpire = 1.day.ago
"""
_BYTES_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n"
_NEVER_SOURCE = "node_modules/\n__pycache__/\n.venv/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n"


class Git:
    def __init__(self, store: Path, root: Path) -> None:
        self.store, self.root = store, root
        # The home folder may hold global ignore and attribute files.
        self._environment = UNCONFIGURED | {"GIT_DIR": str(store), "HOME": str(store), "XDG_CONFIG_HOME": str(store)}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Sessions of a project share the store and its index."""
        with FileLock(private_folder(self.store.parent) / f"{self.store.name}.lock"):
            if not (self.store / "info/attributes").exists():
                private_folder(self.store / "info")
                self._run(["init", "--quiet", "--bare", "--template="], b"", self._environment)
                with (self.store / "config").open("a") as config:
                    config.write(_CONFIG)
                (self.store / "info/exclude").write_text(_NEVER_SOURCE)
                (self.store / "info/attributes").write_text(_BYTES_AS_THEY_ARE)
            for left in (*self.store.glob("*.lock"), self.store / "spare"):  # By a process that was killed.
                left.unlink(missing_ok=True)
            yield

    def __call__(self, *words: str, given: Iterable[str] = (), spare: bool = False) -> str:
        """`given` are NUL-ended records for its input. With `spare`, it works on an index that is thrown away."""
        index = {"GIT_INDEX_FILE": str(self.store / "spare")} if spare else {}
        data = b"".join(os.fsencode(record) + b"\0" for record in given)
        return self._run(list(words), data, {**self._environment, **index, "GIT_WORK_TREE": str(self.root)})

    def records(self, *words: str) -> list[str]:
        return self(*words).split("\0")[:-1]

    def commit(self, tree: str, message: str) -> str:
        return self._run(["commit-tree", tree], message.encode(), self._environment).strip()

    def _run(self, words: list[str], data: bytes, environment: dict[str, str]) -> str:
        return os.fsdecode(run_git(self.root, *words, variables=environment, given=data))
