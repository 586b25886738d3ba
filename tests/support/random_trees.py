"""Random projects and random changes to them, and what a tree holds."""

import os
import shutil
from contextlib import suppress

from support import write

_FOLDERS = ["", "", "src/", "src/deep/", "data/", "nested/", "a/"]
_NAMES = ["a", "b", "deep", "n.local", "m.local", "odd \n*", os.fsdecode(b"caf\xe9")]


def tree(root):
    """Return the mode and content of every file and link, and the mode of every folder under a name with a slash."""
    found = {}
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        mode = path.lstat().st_mode
        if path.is_symlink():
            found[name] = (mode, os.fsencode(path.readlink()))
        elif path.is_dir():
            found[f"{name}/"] = (mode, None)
        else:
            found[name] = (mode, path.read_bytes())
    return found


def contents(root):
    return {name: content for name, (_, content) in tree(root).items() if content is not None}


class Scribbler:
    """Does to a project what agents and users do. Every text that it writes is different."""

    LARGE = 400

    def __init__(self, root, random):
        self.root = root
        self.random = random
        self.written = set()

    def plant(self):
        write(self.root / ".gitignore", "*.local\ndata/\n")
        self.make_repository("nested")
        for _ in range(14):
            self._try(self.create)
        for action in (self.link, self.chmod, self.chmod, self.grow, self.make_folder):
            self._try(action)

    def change(self, count, before_write=None):
        """With `before_write`, some changes are made as the `write` tool makes them."""
        actions = [self.create, self.append, self.remove, self.move, self.move, self.copy, self.link, self.chmod]
        actions += [self.grow, self.make_folder, self.change_ignore_rules, lambda: self.make_repository(self._new())]
        if before_write:
            actions += [lambda: self.write_as_a_tool(before_write)] * 3
        for _ in range(count):
            self._try(self.random.choice(actions))

    def create(self):
        write(self.root / self._new(), self._text())

    def append(self):
        with self._file().open("a") as file:
            file.write(self._text())

    def overwrite(self, name):
        if (self.root / name) in self._paths() and not (self.root / name).is_symlink():
            self._try(lambda: write(self.root / name, self._text()))

    def grow(self):
        write(self._file(), self._text().ljust(self.LARGE))

    def remove(self):
        path = self._anything()
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()

    def move(self):
        target = self.root / self._new()
        target.parent.mkdir(parents=True, exist_ok=True)
        self._anything().rename(target)

    def copy(self):
        write(self.root / self._new(), self._file().read_bytes())

    def link(self):
        link = self.root / self._new()
        link.unlink(missing_ok=True)
        link.symlink_to(self.random.choice(["nowhere", self.root / "src", self._file()]))

    def chmod(self):
        self._file().chmod(self.random.choice([0o600, 0o644, 0o664, 0o700, 0o755]))

    def make_folder(self):
        (self.root / self._new()).mkdir(self.random.choice([0o700, 0o777]), parents=True)

    def make_repository(self, name):
        for folder in ("objects", "refs"):
            (self.root / name / ".git" / folder).mkdir(parents=True)
        write(self.root / name / ".git/HEAD", "ref: refs/heads/main\n")
        write(self.root / name / ".git/description", self._text())

    def change_ignore_rules(self):
        write(self.root / ".gitignore", "\n".join(self.random.sample(["*.local", "data/", "src/", "b"], 2)))

    def write_as_a_tool(self, before_write):
        file = self.random.choice([self._file(), self.root / self._new()])
        if os.path.realpath(file) == str(file) and not file.is_dir():
            self.written.add(name := str(file.relative_to(self.root)))
            before_write(name)
            write(file, self._text())

    def _try(self, action):
        with suppress(OSError, IndexError):  # Something is in the way, or there is nothing to choose.
            action()

    def _text(self):
        return f"{self.random.getrandbits(64):x}\n"

    def _new(self):
        return self.random.choice(_FOLDERS) + self.random.choice(_NAMES)

    def _paths(self):
        return [path for path in sorted(self.root.rglob("*")) if ".git" not in path.parts]

    def _anything(self):
        return self.random.choice(self._paths())

    def _file(self):
        return self.random.choice([path for path in self._paths() if path.is_file() and not path.is_symlink()])
