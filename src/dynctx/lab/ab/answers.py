"""Finds the files that an answer names."""

import re
from collections.abc import Sequence
from pathlib import Path

from dynctx.lab.tasks.trees import listing

_PATH = re.compile(r"[\w@+./-]+")


def files_in_answer(answer: str, root: Path, gold: Sequence[str]) -> list[str]:
    """Return the files of the tree at `root` that an answer names."""
    return named_files(answer.replace(f"{root}/", ""), listing(root), gold)


def named_files(answer: str, paths: Sequence[str], gold: Sequence[str]) -> list[str]:
    """Return the files that an answer names, in its order. The end of a path counts if only one file has it."""
    known = {*paths, *gold}
    by_name: dict[str, list[str]] = {}
    for path in known:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    # A path with unusual characters, such as a space, is not one word of the answer, so it is looked for whole.
    positions = {path: answer.index(path) for path in known if not _PATH.fullmatch(path) and path in answer}
    for match in _PATH.finditer(answer):
        word = match[0].rstrip(".").removeprefix("./")
        if word in known:
            positions.setdefault(word, match.start())
        elif "." in word:
            same_name = by_name.get(word.rpartition("/")[2], [])
            candidates = [path for path in same_name if path.endswith(f"/{word}")]
            if len(candidates) == 1:
                positions.setdefault(candidates[0], match.start())
    return sorted(positions, key=lambda path: positions[path])
