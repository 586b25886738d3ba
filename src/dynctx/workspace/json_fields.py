"""Selecting a field of a JSON file, by a path as jq, JSONPath or JMESPath writes it."""

import json
import re
from pathlib import Path

import jmespath
from jmespath.exceptions import JMESPathError

from dynctx.errors import DynctxError
from dynctx.text import first_few

_LARGEST = 100_000_000
_PLAIN_PATH = re.compile(r"[\w$@/.*:\[\]-]+")
_KEY = re.compile(r"(?:^|\.)([\w$@/-]+)(?![^\[]*\])")


def json_field(file: Path, path: str) -> str:
    """Return what `path` selects: a string as it is, and anything else as compact JSON."""
    if file.stat().st_size > _LARGEST:
        raise DynctxError(f"It is over {_LARGEST:,} bytes. Use grep.")
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DynctxError("It is neither code nor valid JSON. Give a range of lines, such as 1-50.") from error
    try:
        value = jmespath.search(_as_jmespath(path), document)
    except (JMESPathError, RecursionError) as error:
        raise DynctxError("That is not a path such as items[0].name or items[*].id.") from error
    if value is None:
        top = f"Its keys: {first_few(list(document), 30)}" if isinstance(document, dict) else "It is a list: use [0]."
        return f"null, or no such field. {top}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def _as_jmespath(path: str) -> str:
    """Drop a leading `$` or dot. In a plain path, quote each key, and take a number for an index."""
    path = re.sub(r"^\$?\.|^\$(?=\[)", "", path.strip()) or "@"
    if path == "@" or not _PLAIN_PATH.fullmatch(path):
        return path
    return _KEY.sub(lambda key: f"[{key[1]}]" if key[1].isdigit() else f'."{key[1]}"', path).removeprefix(".")
