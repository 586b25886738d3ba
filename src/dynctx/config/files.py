"""Reading the files that users write for us, within limits. Each refusal names the file and the cause."""

import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from dynctx.errors import DynctxError

DEEPEST = 32

_LARGEST, _LARGEST_ROWS = 1_000_000, 200_000_000
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{DEEPEST}}}", re.MULTILINE)


class TooDeep(ValueError):
    def __init__(self, deepest: int = DEEPEST) -> None:
        super().__init__(f"it is nested more than {deepest} levels deep")


def is_there(path: Path) -> bool:
    """For what is optional. A name that differs by letter case or by an added `.txt` would go unnoticed."""
    if os.path.exists(path):  # noqa: PTH110
        return True
    with suppress(OSError):
        for other in path.parent.iterdir():
            if other.name != path.name and other.name.lower().removesuffix(".txt") == path.name.lower():
                raise DynctxError(f"{other} is not read under that name. Rename it to {path.name}.")
    return False


def read_text(file: Path, largest: int = _LARGEST, subject: str = "") -> str:
    """Without a byte order mark, and with every line ending as LF. Errors call the file `subject`, if given."""
    subject = subject or str(file)
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise DynctxError(f"{subject} is {'a folder, not a' if file.is_dir() else 'not a regular'} file.")
        if status.st_size > largest:
            raise DynctxError(f"{subject} is over {largest:,} bytes.")
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise DynctxError(f"{subject} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DynctxError(f"{subject} is not UTF-8 text, at line {line}. Save it as UTF-8.") from error
    if "\0" in text[:8192]:
        raise DynctxError(f"{subject} is not UTF-8 text, but binary or UTF-16. Save it as UTF-8.")
    return text


def read_table(file: Path) -> dict[str, Any]:
    with blamed_on(str(file)):
        return parse_toml(read_text(file))


def read_rows(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSONL file, after its `file:line`. Files that were joined may each have brought a mark."""
    for number, line in enumerate(read_text(file, _LARGEST_ROWS).split("\n"), 1):
        if line := line.removeprefix("\ufeff").strip():
            with blamed_on(place := f"{file}:{number}"):
                try:
                    row = parse_json(line)
                except json.JSONDecodeError as error:
                    fault = f"{error.msg} (column {error.colno})"
                    raise ValueError(f"each line must be one JSON object: {fault}") from error
                if not isinstance(row, dict):
                    raise ValueError("each line must be one JSON object.")
                row = plain_keys(row.items())
            yield from [(place, row)] * bool(row)


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Makes a `ValueError` the user's to mend."""
    try:
        yield
    except ValueError as error:
        raise DynctxError(f"{place}: {error}") from error


def parse_toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):  # tomllib's time and memory grow with the square of a key's parts.
        raise TooDeep
    return dict(shallow(tomllib.loads, text))


def parse_json(text: str, loads: Callable[..., Any] = json.loads) -> Any:
    """A key that is given twice is an error, as one of its values would be lost."""
    return shallow(lambda text: loads(text, object_pairs_hook=_unique), text)


def shallow(parse: Callable[[str], Any], text: str, deepest: int = DEEPEST) -> Any:
    """What `parse` makes of `text`, if that is safe to recurse into."""
    try:
        level = [value := parse(text)]
    except RecursionError as error:
        raise TooDeep(deepest) from error
    for _ in range(deepest + 1):
        # By identity, since YAML's aliases can repeat one list a billion times.
        if not (nested := {id(item): item for item in level if isinstance(item, dict | list)}):
            return value
        level = [item for each in nested.values() for item in (each.values() if isinstance(each, dict) else each)]
    raise TooDeep(deepest)


def plain_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """`Max-Steps` is `max_steps`."""
    return _unique((str(key).strip().lower().replace("-", "_"), value) for key, value in pairs)


def path_inside(path: str) -> str:
    """As the indexes write it, also when it was typed as `.\\src\\a.py`."""
    plain = PurePosixPath(path.strip().replace("\\", "/"))
    if plain.is_absolute() or ".." in plain.parts or not plain.parts or "\0" in path:
        raise ValueError(f"{path[:200]!r} must be a path inside the repository")
    return str(plain)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key[:200]!r} is given twice")
        table[key] = value
    return table
