"""Which files the words of a command may name, given where it starts and the folders that it moves to."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dynctx.policy.commands import Script, Simple, Word
from dynctx.store.context import ContextFolder

_MOST_EXPANDED = 2000
_MOST_FOLDERS = 16
_KNOWN_START = re.compile(r"(\$(?:PWD|HOME|\{PWD\}|\{HOME\}|\(pwd\)))(/[^$`]*)")


class Places:
    """Resolves the words of a script to files, in every folder that the script may move to."""

    def __init__(self, script: Script, start: Path, context: ContextFolder) -> None:
        self._context = context
        self.folders: list[Path] | None = [start]
        """Every folder that some part of the script may run in, or None if that can't be told."""
        for command in script.commands:
            if self.folders and command.words and command.words[0].text in ("cd", "pushd", "popd"):
                plain = len(command.words) == 2 and not command.words[1].text.startswith("-")
                targets = self.paths(command.words[1]) if plain and len(self.folders) <= _MOST_FOLDERS else None
                self.folders = targets and list(dict.fromkeys([*self.folders, *targets]))

    def paths(self, word: Word) -> list[Path] | None:
        """Return every file that a word may name, or None if that can't be told."""
        if not word.literal or self.folders is None:
            return None
        name = str(self._context.expand(word.text) or os.path.expanduser(word.text))  # noqa: PTH111
        paths = []
        for folder in self.folders:
            found = list(islice(glob.iglob(name, root_dir=folder), _MOST_EXPANDED))  # noqa: PTH207
            if len(found) == _MOST_EXPANDED or any(match.startswith("-") for match in found):
                return None
            paths += [folder / match for match in {name, *found}]
        return paths

    def can_tell(self, command: Simple) -> bool:
        """Return whether every file that the command's arguments may name is known."""
        return self.folders is not None and all(self.paths(word) is not None for word in command.words[1:])

    def named_by(self, command: Simple) -> Iterator[Path]:
        """Yield the existing files among its arguments, also those in `--file=x` and `HEAD:x`, with links followed."""
        for word in command.words[1:]:
            plain = _with_known_variables(word)
            for text in {plain.text, re.split("[=:]", plain.text)[-1]} - {""}:
                found = self.paths(Word(text, plain.literal)) or ()
                yield from (Path(os.path.realpath(path)) for path in found if os.path.lexists(path))

    def to_be_made_by(self, command: Simple) -> Iterator[Path]:
        """Yield the files among its arguments that don't exist yet, in folders that do."""
        for word in command.words[1:]:
            if not word.text.startswith("-") and not glob.has_magic(word.text):
                found = self.paths(_with_known_variables(word)) or ()
                new = (path for path in found if not os.path.lexists(path) and os.path.isdir(path.parent))  # noqa: PTH112
                yield from (Path(os.path.realpath(path)) for path in new)


def _with_known_variables(word: Word) -> Word:
    """Return what `"$PWD/x"` or `$HOME/x` is likely to name. This is enough to deny a command, but not to allow it."""
    if not word.literal and (match := _KNOWN_START.fullmatch(word.text.replace('"', ""))):
        return Word(("~" if "HOME" in match[1] else ".") + match[2], True)
    return word
