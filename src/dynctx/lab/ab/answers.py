"""Which files an answer names."""

import re
from collections.abc import Sequence

_PATH = re.compile(r"[\w@+./-]+")


def named_files(answer: str, paths: Sequence[str], gold: Sequence[str]) -> list[str]:
    """In the answer's order. The end of a path counts if only one file has it."""
    known = {*paths, *gold}
    by_name: dict[str, list[str]] = {}
    for path in known:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    found = {path: answer.index(path) for path in known if not _PATH.fullmatch(path) and path in answer}
    for match in _PATH.finditer(answer):
        word = match[0].rstrip(".").removeprefix("./")
        ending = [
            path for path in by_name.get(word.rpartition("/")[2], ()) if path.endswith(f"/{word}") and "." in word
        ]
        if word in known or len(ending) == 1:
            found.setdefault(word if word in known else ending[0], match.start())
    return sorted(found, key=lambda path: found[path])
