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


class Places:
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
        """Every file that a word may name, or None if that can't be told."""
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

    def named_by(self, command: Simple) -> Iterator[Path]:
        """The existing files among its arguments, also those in `--file=x` and `HEAD:x`, with links followed."""
        for word in command.words[1:]:
            for text in {word.text, re.split("[=:]", word.text)[-1]} - {""}:
                found = self.paths(Word(text, word.literal)) or ()
                yield from (Path(os.path.realpath(path)) for path in found if os.path.lexists(path))
