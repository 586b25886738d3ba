"""A bare repository whose work tree is the project. It reads no git configuration and no attributes but ours."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dynctx.checkpoints.ignoring import CACHES, DEPENDENCIES
from dynctx.config.paths import private_folder
from dynctx.errors import DynctxError
from dynctx.store.checkpoints import CheckpointFolder
from dynctx.workspace.git import UNCONFIGURED, run_git

_CONFIG = """\
[core]
bare = false
looseCompression = 1
[user]
name = dynctx
email = dynctx@localhost
"""
_BYTES_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n"
_NEVER_SOURCE = "".join(f"{name}/\n" for name in (*DEPENDENCIES, *CACHES))
_BATCH_BYTES = 50_000_000


class Git:
    """Runs git commands on a project's checkpoint store."""

    def __init__(self, folder: CheckpointFolder, root: Path) -> None:
        self.folder = folder
        self.store = folder.path
        self.root = root
        # The home folder may hold global ignore and attribute files.
        store = str(self.store)
        self._environment = UNCONFIGURED | {"GIT_DIR": store, "HOME": store, "XDG_CONFIG_HOME": store}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the store, making it if need be. Sessions of a project share it and its index."""
        private_folder(self.store.parent)
        with self.folder.lock():
            if not (self.store / "info/attributes").exists():
                private_folder(self.store / "info")
                self._run(["init", "--quiet", "--bare", "--template="], b"", self._environment)
                with (self.store / "config").open("a") as config:
                    config.write(_CONFIG)
                (self.store / "info/exclude").write_text(_NEVER_SOURCE)
                self.folder.screened.touch()
                (self.store / "info/attributes").write_text(_BYTES_AS_THEY_ARE)
            for left in (*self.store.glob("*.lock"), self.store / "spare"):  # Left by a killed process.
                left.unlink(missing_ok=True)
            yield

    def __call__(self, *words: str, given: Iterable[str] = (), spare: bool = False) -> str:
        """Run a git command and return its output.

        `given` is sent to its input as NUL-ended records. With `spare`, it works on an index that is thrown away.
        """
        index = {"GIT_INDEX_FILE": str(self.store / "spare")} if spare else {}
        data = b"".join(os.fsencode(record) + b"\0" for record in given)
        return self._run(list(words), data, {**self._environment, **index, "GIT_WORK_TREE": str(self.root)})

    def records(self, *words: str) -> list[str]:
        """Run a git command, and return the NUL-ended records of its output."""
        return self(*words).split("\0")[:-1]

    def commit(self, tree: str, message: str) -> str:
        """Make a commit of `tree` that has no parent, and return its hash."""
        return self._run(["commit-tree", tree], message.encode(), self._environment).strip()

    def blobs(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yield the content of each blob, with only a batch of them in memory at a time."""
        batch: list[str] = []
        size = 0
        for name, length in zip(names, self.sizes(names), strict=True):
            batch.append(name)
            size += length
            if size > _BATCH_BYTES:
                yield from self._read_batch(batch)
                batch = []
                size = 0
        yield from self._read_batch(batch)

    def sizes(self, names: Sequence[str]) -> list[int]:
        """Return the size of each blob in bytes."""
        lines = self._cat("--batch-check", names).decode().splitlines()
        if any(line.endswith("missing") for line in lines):
            raise DynctxError(f"a saved file is missing from {self.store}")
        return [int(line.split()[2]) for line in lines]

    def _read_batch(self, names: Sequence[str]) -> Iterator[bytes]:
        output = io.BytesIO(self._cat("--batch", names))
        for _ in names:
            yield output.read(int(output.readline().split()[2]))
            output.readline()

    def _cat(self, option: str, names: Sequence[str]) -> bytes:
        if not names:
            return b""
        given = "".join(f"{name}\n" for name in names).encode()
        return run_git(self.store, "cat-file", option, variables=self._environment, given=given)

    def _run(self, words: list[str], data: bytes, environment: dict[str, str]) -> str:
        if not self.root.exists():  # The store of a deleted project is still screened and pruned.
            return os.fsdecode(run_git(self.store, *words, variables=environment | {"GIT_WORK_TREE": "."}, given=data))
        return os.fsdecode(run_git(self.root, *words, variables=environment, given=data))
