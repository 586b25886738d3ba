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

_LARGEST = 1_000_000
_LARGEST_ROWS = 200_000_000
_BINARY_CHECK_CHARS = 8192
_LONGEST_JSON5 = 100_000  # Its parser is hundreds of times slower than JSON's.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{DEEPEST}}}", re.MULTILINE)


class TooDeep(ValueError):
    """Raised for a document that is nested too deeply to be handled safely."""

    def __init__(self, deepest: int = DEEPEST) -> None:
        super().__init__(f"it is nested more than {deepest} levels deep")


def is_there(path: Path) -> bool:
    """Return whether an optional file exists.

    Raise if there is one whose name differs only by letter case or an added `.txt`, as it would go unnoticed.
    """
    if os.path.exists(path):  # noqa: PTH110
        return True
    with suppress(OSError):
        for other in path.parent.iterdir():
            if other.name != path.name and other.name.lower().removesuffix(".txt") == path.name.lower():
                raise DynctxError(f"{other} is not read under that name. Rename it to {path.name}.")
    return False


def read_text(file: Path, largest: int = _LARGEST, subject: str = "") -> str:
    """Return a UTF-8 file's text, without a byte order mark and with every line ending as LF.

    Errors call the file `subject`, if that is given.
    """
    subject = subject or str(file)
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            problem = "a folder, not a file" if file.is_dir() else "not a regular file"
            raise DynctxError(f"{subject} is {problem}.")
        if status.st_size > largest:
            raise DynctxError(f"{subject} is over {largest:,} bytes.")
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise DynctxError(f"{subject} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DynctxError(f"{subject} is not UTF-8 text, at line {line}. Save it as UTF-8.") from error
    if "\0" in text[:_BINARY_CHECK_CHARS]:
        raise DynctxError(f"{subject} is not UTF-8 text, but binary or UTF-16. Save it as UTF-8.")
    return text


def read_table(file: Path) -> dict[str, Any]:
    """Read a TOML file."""
    with blamed_on(str(file)):
        return parse_toml(read_text(file))


def read_json(file: Path, largest: int = _LARGEST) -> Any:
    """Read JSON, with the comments and trailing commas that editors allow. A blank file is an empty object."""
    text = read_text(file, largest)
    try:
        return lenient_json(text) if text.strip() else {}
    except TooDeep as error:
        raise DynctxError(f"{file}: {error}") from error
    except ValueError as error:
        raise DynctxError(f"{file} is not valid JSON: {str(error).replace('<string>:', 'line ')}") from error


def lenient_json(text: str) -> Any:
    """Parse JSON that may have comments and trailing commas. Raise `ValueError` if it can't be read."""
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        if len(text) > _LONGEST_JSON5:
            raise ValueError(f"{error}. Past {_LONGEST_JSON5:,} characters, it may have no comments.") from error
    import json5

    return parse_json(text, json5.loads)


def read_rows(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the `file:line` and the object of each line of a JSONL file, skipping empty ones.

    Any line may start with a byte order mark, as files that were joined may each have brought one.
    """
    for number, line in enumerate(read_text(file, _LARGEST_ROWS).split("\n"), 1):
        if line := line.removeprefix("\ufeff").strip():
            place = f"{file}:{number}"
            with blamed_on(place):
                try:
                    row = parse_json(line)
                except json.JSONDecodeError as error:
                    fault = f"{error.msg} (column {error.colno})"
                    raise ValueError(f"each line must be one JSON object: {fault}") from error
                if not isinstance(row, dict):
                    raise ValueError("each line must be one JSON object.")
                row = plain_keys(row.items())
            if row:
                yield place, row


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turn a `ValueError` in the block into a `DynctxError` that names `place`."""
    try:
        yield
    except ValueError as error:
        raise DynctxError(f"{place}: {error}") from error


def parse_toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):  # tomllib's time and memory grow with the square of a key's parts.
        raise TooDeep
    return dict(shallow(tomllib.loads, text))


def parse_json(text: str, loads: Callable[..., Any] = json.loads) -> Any:
    """Parse JSON. A key that is given twice is an error, as one of its values would be lost."""
    return shallow(lambda text: loads(text, object_pairs_hook=_unique), text)


def shallow(parse: Callable[[str], Any], text: str, deepest: int = DEEPEST) -> Any:
    """Return `parse(text)`, or raise `TooDeep` if the result is not safe to recurse into."""
    try:
        value = parse(text)
    except RecursionError as error:
        raise TooDeep(deepest) from error
    level = [value]
    for _ in range(deepest + 1):
        # By identity, since YAML's aliases can repeat one list a billion times.
        if not (nested := {id(item): item for item in level if isinstance(item, dict | list)}):
            return value
        level = []
        for container in nested.values():
            level += container.values() if isinstance(container, dict) else container
    raise TooDeep(deepest)


def plain_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict with normalised keys, so that `Max-Steps` becomes `max_steps`."""
    return _unique((str(key).strip().lower().replace("-", "_"), value) for key, value in pairs)


def path_inside(path: str) -> str:
    """Return a relative path as the indexes write it, also when it was typed as `.\\src\\a.py`.

    Raise `ValueError` if it does not lie inside the repository.
    """
    plain = PurePosixPath(path.strip().replace("\\", "/"))
    if plain.is_absolute() or ".." in plain.parts or not plain.parts or "\0" in path:
        raise ValueError(f"{path[:200]!r} must be a path inside the repository")
    return str(plain)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict, or raise `ValueError` if a key is given twice."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key[:200]!r} is given twice")
        table[key] = value
    return table
